"""The checks that stop a write: whose collection it is, too many rejects, and too many deletes."""
