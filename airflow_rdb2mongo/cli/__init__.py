"""The `rdb2mongo` command."""
