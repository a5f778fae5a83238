"""The ledger, stored in collections of the target database."""
