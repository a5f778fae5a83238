"""`init`: write a mapping from the source's tables and data.

`families` finds the tables that are parts of one collection, and `relations` which table refers to which.
`embed_candidates` says, from names and keys, which parent a table could go inside, and `placement` decides, on what
`profiler` measures. That is the `survey`. From it, `writing` makes each collection and `content` what is inside, asking
`shapes`, `polymorphic`, `fields` and the two modules of indexes. `proposal` runs these steps.
"""
