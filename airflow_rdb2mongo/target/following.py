"""Where each collection stands in the source's log of changes, and whether it is sealed."""

from dataclasses import dataclass
from typing import Any

from airflow_rdb2mongo.errors import TransientError
from airflow_rdb2mongo.target.connection import Db
from airflow_rdb2mongo.target.ledger import HEADS, head_id, heads_of


@dataclass(frozen=True)
class Following:
    """Times are in seconds since 1970. A new pass starts it afresh, but for `is_used`."""

    # Every loaded chunk holds all the changes before this place in the log, unless a comparison is `owed`.
    position: dict[str, Any] | None = None
    # When that place was written; without a log, when the pass began.
    synced_to: float = 0
    retention_seconds: int | None = None
    # Why the collection must be compared whole, and why sync began the latest pass, if it did.
    owed: str | None = None
    comparing: str | None = None
    # Its tables are not known to have been quiet for longer than since then.
    changed_at: float = 0
    is_used: bool = False
    # What ended the last sync.
    error: str | None = None
    # The last cutover's checks; once sealed, when, and any write to the source that has been seen since.
    checks: list[dict[str, Any]] | None = None
    sealed_at: float | None = None
    written_to: str | None = None


def read_following(db: Db, collections: list[str]) -> dict[str, Following]:
    found = {head["_id"]: head.get("sync", {}) for head in db[HEADS].find(heads_of(collections), ["sync"])}
    return {name: Following(**found.get(head_id(name), {})) for name in collections}


def change_following(db: Db, collections: list[str], epoch: int | None, **changes: Any) -> None:
    """With an `epoch`, only while that lease is held."""
    held = {} if epoch is None else {"lease.epoch": epoch}
    change = {"$set": {f"sync.{name}": value for name, value in changes.items()}}
    if db[HEADS].update_many(heads_of(collections) | held, change).matched_count < len(collections) and held:
        raise TransientError("This sync no longer holds the lease.")
