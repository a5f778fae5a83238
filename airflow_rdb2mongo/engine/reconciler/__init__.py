"""At the end of a pass, what no one chunk can decide: moved rows, deletes and unique clashes."""
