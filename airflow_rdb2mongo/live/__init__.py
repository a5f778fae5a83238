"""A source that is still being written to: following its log, verifying under writes, and the cutover."""
