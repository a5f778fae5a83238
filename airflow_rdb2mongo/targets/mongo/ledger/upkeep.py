"""Count and remove what the ledger holds of a collection."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from airflow_rdb2mongo.targets.mongo.ledger import blobs
from airflow_rdb2mongo.targets.mongo.connection import Db, patiently
from airflow_rdb2mongo.ledger.format import CHUNKS, HEADS, head_id, heads_of
from airflow_rdb2mongo.targets.mongo.ledger.audit_rows import ROWS, KeptRows
from airflow_rdb2mongo.targets.mongo.ledger.collection import Ledger
from airflow_rdb2mongo.targets.mongo.ledger.patches import PATCHES


def count_records(db: Db, collection: str) -> dict[str, int]:
    """In each of the ledger's collections."""
    own = {"_id": blobs.starting_with(f"{collection}$")}
    queries: dict[str, dict[str, Any]] = {HEADS: {"_id": head_id(collection)}, ROWS: {"collection": collection}}
    queries |= dict.fromkeys((CHUNKS, PATCHES, blobs.PARTS), own)
    with patiently():
        return {name: db[name].count_documents(query) for name, query in queries.items()}


def remove_records(db: Db, collection: str, guard: Callable[[], AbstractContextManager[None]]) -> None:
    """All but the head, which holds the lease or the seal, and so goes last."""
    KeptRows(db, collection, guard).drop()
    Ledger(db, collection, fence=guard).remove()


def remove_heads(db: Db, collections: Sequence[str], epoch: int | None = None) -> None:
    db[HEADS].delete_many(heads_of(collections) | ({} if epoch is None else {"lease.epoch": epoch}))


def unused_collections(db: Db, besides: Sequence[str]) -> list[str]:
    """The ledger's collections, if they hold nothing of any collection `besides` these."""
    others = {"_id": {"$not": blobs.starting_with("$", *(f"{name}$" for name in besides))}}
    queries: dict[str, dict[str, Any]] = dict.fromkeys((CHUNKS, PATCHES, blobs.PARTS), others)
    queries[ROWS] = {"collection": {"$nin": list(besides)}}
    queries[HEADS] = {"_id": {"$nin": ["format", *map(head_id, besides)]}}
    with patiently():
        if any(db[name].find_one(query, ["_id"]) for name, query in queries.items()):
            return []
    existing = db.list_collection_names()
    return [name for name in queries if name in existing]
