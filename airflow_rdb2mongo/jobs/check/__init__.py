"""`check` and `preview`: find out what a run would do, without writing."""
