"""Usage: python -m benchmarks.peers PEER SHAPE SOURCE_URL TARGET_URL [verify | WRITING_THREADS]"""

import gc
import sys
from importlib import import_module

import bson
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS
from pymongo import MongoClient


def insert(name, documents):
    if documents:
        db[name].insert_many(documents, ordered=False)


def verify(name, documents):
    if name != "_rejects":
        found = db.get_collection(name, DEFAULT_RAW_BSON_OPTIONS).find({"_id": {"$in": [d["_id"] for d in documents]}})
        if {bytes(each.raw) for each in found} != set(map(bson.encode, documents)):
            raise SystemExit("Some documents differ.")


def insert_on_threads(batches, threads):
    """The next batch is read while the threads write."""
    from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

    with ThreadPoolExecutor(threads) as pool:
        writing = set()
        for batch in batches:
            if len(writing) == threads:
                done, writing = wait(writing, return_when=FIRST_COMPLETED)
                for each in done:
                    each.result()
            writing.add(pool.submit(insert, *batch))
        for each in writing:
            each.result()


peer, shape, source_url, target_url, *mode = sys.argv[1:]
gc.disable()
db = MongoClient(target_url).bench
batches = getattr(import_module(f"benchmarks.peers.{peer}"), shape)(source_url)
if mode and mode != ["verify"]:
    insert_on_threads(batches, int(*mode))
else:
    for batch in batches:
        (verify if mode else insert)(*batch)
