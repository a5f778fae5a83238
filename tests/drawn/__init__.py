"""Random databases, with mappings that use every feature. They build on the tables and rules of `random_world`.

database    the tables, their parts and foreign keys, and changes to their rows
mapping     the collections, with their ids, parts and indexes
embeds      the settings and shapes of each table in a collection
features    what a mapping uses, and a few draws that use everything between them
"""
