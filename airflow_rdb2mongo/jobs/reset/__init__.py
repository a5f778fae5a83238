"""`reset` and `cleanup`: remove what a migration has stored."""
