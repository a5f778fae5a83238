"""`verify`: compare the documents with the source, and write none."""
