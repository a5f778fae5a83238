"""Where each collection stands in the source's log of changes, and whether it is sealed."""

from dataclasses import dataclass
from typing import Any

from airflow_rdb2mongo.errors import TransientError
from airflow_rdb2mongo.targets.mongo.connection import Db
from airflow_rdb2mongo.ledger.format import HEADS, Codec, head_id, heads_of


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
    # Why the last run, sync, verification or cutover failed, until one gets further.
    error: str | None = None
    # Once it is sealed: when, whether without a comparison, and any write to the source that has been seen since.
    sealed_at: float | None = None
    trusted_log: bool = False
    written_to: str | None = None


FOLLOWING = Codec(
    Following,
    "position synced_to retention_seconds owed comparing changed_at is_used error sealed_at trusted_log written_to",
)


def stored_following(changes: dict[str, Any]) -> dict[str, Any]:
    return {f"sync.{FOLLOWING.name(name)}": value for name, value in changes.items()}


def read_following(db: Db, collections: list[str]) -> dict[str, Following]:
    found = {head["_id"]: head.get("sync", {}) for head in db[HEADS].find(heads_of(collections), ["sync"])}
    return {name: FOLLOWING.decode(found.get(head_id(name), {})) for name in collections}


def change_following(db: Db, collections: list[str], epoch: int, **changes: Any) -> None:
    """Only while the lease of that epoch is held."""
    held = heads_of(collections) | {"lease.epoch": epoch}
    if db[HEADS].update_many(held, {"$set": stored_following(changes)}).matched_count < len(collections):
        raise TransientError("This sync no longer holds the lease.")


def change_sealed(db: Db, collection: str, since: float | None, **changes: Any) -> None:
    """Nobody can hold the lease on a sealed collection, so the seal stands in for it: it must still be that one."""
    sealed = {"_id": head_id(collection), "sync.sealed_at": {"$eq": since, "$ne": None}}
    db[HEADS].update_one(sealed, {"$set": stored_following(changes)})


def note_error(db: Db, collections: list[str], source_database: str, error: str, also_sealed: bool) -> None:
    """A command may fail before it has the lease. Collections from another source are not its own."""
    own = heads_of(collections) | {"head.source.database": source_database}
    own |= {} if also_sealed else {"sync.sealed_at": None}
    db[HEADS].update_many(own, {"$set": stored_following({"error": error})})


def forget_error(db: Db, collection: str, error: str) -> None:
    """This one, and no later one."""
    db[HEADS].update_one({"_id": head_id(collection), "sync.error": error}, {"$set": stored_following({"error": None})})
