"""`schema`: describe each collection's documents once, and write that down for MongoDB, for generators and for people.

`forms` is the description, `values` and `documents` work it out, and `renderings` and `columns` write it.
"""
