"""A whole migration: check, plan, run the phases over its chunks, finish."""
