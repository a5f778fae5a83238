"""Column-wise work on Arrow arrays: source types, rules and the BSON encoder."""
