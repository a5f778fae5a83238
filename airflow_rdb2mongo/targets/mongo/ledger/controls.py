"""What an operator can change while a migration runs. It is kept in the ledger, so it reaches every worker."""

from dataclasses import dataclass
from typing import Any

from pymongo import UpdateOne

from airflow_rdb2mongo.targets.mongo.connection import Db
from airflow_rdb2mongo.ledger.format import HEADS, Codec, head_id, heads_of

HELD = "paused until `rdb2mongo resume`"


@dataclass(frozen=True)
class Controls:
    """A limit of 0 is no limit. `waiting` is why a worker last said that it waits."""

    paused: bool = False
    max_rows_per_second: int = 0
    max_threads_running: int = 25
    max_source_lag: int = 60
    max_target_lag: int = 60
    waiting: str | None = None


CONTROLS = Codec(Controls, "paused max_rows_per_second max_threads_running max_source_lag max_target_lag waiting")


def read_controls(db: Db, collections: list[str]) -> Controls:
    """The strictest of these collections' controls, so that adding one to a mapping lifts nothing."""
    heads = db[HEADS].find(heads_of(collections) | {"controls": {"$exists": True}}, ["controls"])
    found: dict[str, Any] = {}
    for name, value in (item for head in heads for item in head["controls"].items()):
        found[name] = min(filter(None, (value, found.get(name))), default=value)
    return CONTROLS.decode(found)


def change_controls(db: Db, collections: list[str], **changes: Any) -> None:
    change: dict[str, Any] = {"$set": {f"controls.{CONTROLS.name(name)}": value for name, value in changes.items()}}
    if "max_rows_per_second" in changes:  # What was owed at the old rate says nothing about the new one.
        change["$unset"] = {"free_at": ""}
    db[HEADS].bulk_write([UpdateOne({"_id": head_id(name)}, change, upsert=True) for name in collections])


def book_time(db: Db, collection: str, seconds: float, taken: float) -> None:
    """Rows that were read, as the time that they may take at the allowed rate, less the `taken` that they did."""
    start = {"$max": ["$free_at", {"$subtract": ["$$NOW", round(taken * 1000)]}]}
    db[HEADS].update_one(
        {"_id": head_id(collection)}, [{"$set": {"free_at": {"$add": [start, round(seconds * 1000)]}}}]
    )


def seconds_owed(db: Db, collection: str) -> float:
    found = db[HEADS].find_one({"_id": head_id(collection)}, {"owed": {"$subtract": ["$free_at", "$$NOW"]}})
    return max((found or {}).get("owed") or 0, 0) / 1000
