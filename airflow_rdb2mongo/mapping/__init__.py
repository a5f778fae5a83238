"""Mapping files, read into a frozen model."""
