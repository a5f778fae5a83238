"""Where documents are written, one package a kind of server."""
