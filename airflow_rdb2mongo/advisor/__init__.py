"""From a data dictionary and samples of the data to a mapping."""
