"""Several tables in one collection. Each part has a ledger of its own; this is where they meet."""
