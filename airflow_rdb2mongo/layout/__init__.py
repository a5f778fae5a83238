"""A mapping resolved against the source's data dictionary."""
