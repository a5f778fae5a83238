"""All MongoDB: the documents, the ledger and the lease."""
