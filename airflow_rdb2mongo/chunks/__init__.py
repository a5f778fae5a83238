"""A range of source rows, and all that the phases make of it."""
