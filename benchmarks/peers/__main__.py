"""Usage: python -m benchmarks.peers PEER SHAPE SOURCE_URL TARGET_URL [verify]"""

import gc
import sys
from importlib import import_module

import bson
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS
from pymongo import MongoClient

peer, shape, source_url, target_url, *only_verify = sys.argv[1:]
gc.disable()
db = MongoClient(target_url).bench
for name, documents in getattr(import_module(f"benchmarks.peers.{peer}"), shape)(source_url):
    if not only_verify:
        if documents:
            db[name].insert_many(documents, ordered=False)
    elif name != "_rejects":
        found = db.get_collection(name, DEFAULT_RAW_BSON_OPTIONS).find({"_id": {"$in": [d["_id"] for d in documents]}})
        if {bytes(each.raw) for each in found} != set(map(bson.encode, documents)):
            raise SystemExit("Some documents differ.")
