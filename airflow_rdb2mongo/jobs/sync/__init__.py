"""`sync`: apply the source's changes to the documents."""
