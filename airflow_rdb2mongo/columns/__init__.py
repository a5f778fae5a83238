"""Column-wise work on Arrow arrays: source types, exact numbers and the BSON encoder."""
