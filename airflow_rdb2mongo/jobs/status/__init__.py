"""`status`, `report` and the tab: where a migration stands."""
