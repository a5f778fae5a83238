"""All SQL, one package a dialect."""
