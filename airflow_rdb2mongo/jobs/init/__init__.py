"""`init`: write a mapping from the source's tables and data."""
