"""`init`: write a mapping from the source's tables and data.

`relations` finds which table refers to which. `embed_candidates` says, from names and keys, which parent a table could
go inside, and `placement` decides, on what `profiler` measures. `writing` makes the XML. `proposal` runs these steps.
"""
