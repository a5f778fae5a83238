"""After a pass or a sync, what no one chunk can decide: moved rows, deletes and unique clashes."""
