"""`cutover`: say go or no-go, seal the migration, and watch the source afterwards."""
