"""The record of a migration's progress: what it holds and how that is stored, whichever target stores it."""
