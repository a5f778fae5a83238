"""The ledger: for each collection a head, and a record of each chunk. docs/architecture.md has the stored format."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any

from pymongo import ReturnDocument, UpdateOne
from pymongo.errors import DuplicateKeyError

from airflow_rdb2mongo.columns.bundle import Bundle, pack, unpack
from airflow_rdb2mongo.errors import RefusedError, TransientError
from airflow_rdb2mongo.mapping.reader import LEDGER_PREFIX
from airflow_rdb2mongo.target import parts
from airflow_rdb2mongo.target.connection import Db
from airflow_rdb2mongo.target.patches import Patches
from airflow_rdb2mongo.target.raw import digest

FORMAT_VERSION = 1
HEADS = LEDGER_PREFIX
CHUNKS = f"{LEDGER_PREFIX}_chunks"


@dataclass(frozen=True)
class Head:
    """A collection's binding to its source, and its latest pass over that source."""

    uuid: bytes
    source: dict[str, str]
    fingerprint: str = ""
    pass_number: int = 0
    state: str = "new"  # then running, and paused, failed or done
    repairing: bool = False
    started_at: datetime | None = None
    # For each use of a table: path, table, scope, shared, shape and estimated_rows.
    uses: list[dict[str, Any]] = field(default_factory=list)
    # The names of the indexes that we built.
    indexes: list[str] = field(default_factory=list)
    # The fields of the collection's shard key.
    shard_key: list[str] = field(default_factory=list)
    # The run that last took the pass up, and how many chunks earlier runs had done by then.
    holder: str = ""
    carried_over: int = 0
    # The mapping, the tables or the source have changed since the last pass that ended well.
    redefined: bool = False
    error: str | None = None
    result: dict[str, Any] | None = None
    # The outcome of the last `verify` command, and the start of the last one that found nothing wrong.
    verification: dict[str, Any] | None = None
    verified_epoch: int = 0
    # Sync has changed documents since the result was added up.
    outdated: bool = False


@dataclass(frozen=True)
class ChunkRecord:
    """A chunk starts at `low` and ends where the next one starts. It was cut off the end of chunk `after`."""

    number: int
    scope: str
    after: int | None = None
    low: list[bytes | None] | None = None
    # Chunks that this one was cut from, and that hold its entries until it has its own.
    donors: list[int] = field(default_factory=list)
    version: int = 0
    epoch: int = 0
    pass_number: int = 0
    state: str = "planned"  # then writing, loaded, verified
    # Names the reading of the source that was loaded last; later readings sort after it.
    reading: str = ""
    documents: int = 0
    inserted: int = 0
    updated: int = 0
    gone: int = 0
    blocked: int = 0
    # Each is [path, label, rows].
    counts: list[list[Any]] = field(default_factory=list)
    problems: list[dict[str, Any]] = field(default_factory=list)
    problem_count: int = 0
    repairs: list[dict[str, Any]] = field(default_factory=list)
    repair_count: int = 0
    # Its rows have changed since they were counted.
    stale: bool = False
    # The version on which its patches hang; 0 where it has none.
    patched: int = 0
    # Of each bundle, so that one that has not changed is not written again.
    checksums: dict[str, bytes] = field(default_factory=dict)

    def is_done(self, pass_number: int, verifying: bool) -> bool:
        return self.pass_number == pass_number and self.state in (
            ("verified",) if verifying else ("loaded", "verified")
        )


_RECORD_FIELDS = [item.name for item in fields(ChunkRecord)]


def head_id(collection: str) -> str:
    return f"collection${collection}"  # No collection's name holds "$".


def heads_of(collections: Iterable[str]) -> dict[str, Any]:
    return {"_id": {"$in": [head_id(name) for name in collections]}}


def read_heads(db: Db, collections: Sequence[str]) -> dict[str, Head]:
    """Of those that have one."""
    found = {each["_id"]: each.get("head") for each in db[HEADS].find(heads_of(collections), ["head"])}
    return {name: Head(**head) for name in collections if (head := found.get(head_id(name)))}


def with_chunks(db: Db, collections: Sequence[str]) -> set[str]:
    """Those of which the ledger has any."""
    found = db[CHUNKS].find({"_id": parts.starting_with(*(f"{name}$" for name in collections))}, ["_id"])
    return {each["_id"].partition("$")[0] for each in found}


def check_format(db: Db) -> None:
    found = db[HEADS].find_one({"_id": "format"})
    if found and found["version"] > FORMAT_VERSION:
        raise RefusedError(
            f'The ledger in "{db.name}" has format {found["version"]}, from a later release. Upgrade airflow-rdb2mongo.'
        )


def current_epoch(db: Db) -> int:
    return int((db[HEADS].find_one({"_id": "format"}) or {}).get("epoch", 0))


def next_epoch(db: Db) -> int:
    change = {"$inc": {"epoch": 1}, "$setOnInsert": {"version": FORMAT_VERSION}}
    found = db[HEADS].find_one_and_update({"_id": "format"}, change, upsert=True, return_document=ReturnDocument.AFTER)
    assert found is not None
    return int(found["epoch"])


class Ledger:
    """One collection's part of the ledger. Writes need the lease's `epoch`, and are refused after a later one."""

    def __init__(self, db: Db, collection: str, epoch: int = 0) -> None:
        self.collection, self.epoch = collection, epoch
        self._db, self._chunks = db, db[CHUNKS]
        self.patches = Patches(db, collection)
        self._own = {"_id": parts.starting_with(f"{collection}$")}

    def head(self) -> Head | None:
        return read_heads(self._db, [self.collection]).get(self.collection)

    def save_head(self, head: Head, **following: Any) -> None:
        """With it, at once, any fields of its `Following`."""
        ours = {"_id": head_id(self.collection), "lease.epoch": self.epoch}
        change = {"head": vars(head)} | {f"sync.{name}": value for name, value in following.items()}
        if not self._db[HEADS].update_one(ours, {"$set": change}).matched_count:
            raise TransientError(f'This run no longer holds the lease on "{self.collection}".')

    def note_outdated(self) -> None:
        self._db[HEADS].update_one({"_id": head_id(self.collection)}, {"$set": {"head.outdated": True}})

    def note_verification(self, outcome: dict[str, Any], clean_up_to_epoch: int) -> None:
        change = {"$set": {"head.verification": outcome}, "$max": {"head.verified_epoch": clean_up_to_epoch}}
        self._db[HEADS].update_one({"_id": head_id(self.collection), "head": {"$exists": True}}, change)

    def records(self, only: list[str] = _RECORD_FIELDS) -> list[ChunkRecord]:
        """Other fields than `only` have their defaults."""
        return [_record(found) for found in self._chunks.find(self._own, only).sort("_id")]

    def record(self, number: int) -> ChunkRecord:
        return _record(self._find(number, _RECORD_FIELDS))

    def bundle(self, number: int, name: str) -> Bundle:
        """A chunk's "documents" or "marks"; empty where it has none."""

        def read() -> Bundle:
            stowed = self._find(number, [f"bundles.{name}"]).get("bundles", {}).get(name)
            return unpack(parts.fetch(self._db, stowed)) if stowed else {}

        for _ in range(3):  # A writer may replace it between the two reads.
            with suppress(TransientError):
                return read()
        return read()

    def add(
        self, scope: str, after: ChunkRecord | None, low: list[bytes | None] | None, is_first: bool = False
    ) -> ChunkRecord:
        last = None if is_first else self._chunks.find_one(self._own, ["number"], sort=[("_id", -1)])
        record = ChunkRecord(last["number"] + 1 if last else 1, scope, low=low, epoch=self.epoch)
        if after:
            record = replace(
                record, after=after.number, donors=[*after.donors, *([after.number] if after.version else [])]
            )
        try:
            self._chunks.insert_one({"_id": self._id(record.number), **vars(record)})
        except DuplicateKeyError:  # Another task cut another chunk at the same moment.
            return self.add(scope, after, low)
        return record

    def save(self, record: ChunkRecord, **bundles: Bundle) -> ChunkRecord:
        """Succeeds only if nobody has saved the chunk since `record` was read."""
        key, saved = self._id(record.number), replace(record, version=record.version + 1, epoch=self.epoch)
        saved = replace(saved, patched=0) if "documents" in bundles else saved
        packed = {name: pack(bundle) if bundle else b"" for name, bundle in bundles.items()}
        saved = replace(saved, checksums=record.checksums | {name: digest(data) for name, data in packed.items()})
        stowed = {
            name: parts.stow(self._db, key, data) if data else None
            for name, data in packed.items()
            if saved.checksums[name] != record.checksums.get(name)
        }
        before = self._chunks.find_one_and_update(
            {"_id": key, "version": record.version, "epoch": {"$lte": self.epoch}},
            {"$set": {**vars(saved), **{f"bundles.{name}": value for name, value in stowed.items()}}},
            {f"bundles.{name}.parts": 1 for name in ("documents", "marks")},
        )
        if before is None:
            raise TransientError(f'Another task wrote chunk {record.number} of "{self.collection}" at the same time.')
        earlier = before.get("bundles", {})
        if any(value and value["parts"] for name, value in earlier.items() if name in stowed):
            parts.discard(
                self._db, key, [part for value in (earlier | stowed).values() if value for part in value["parts"]]
            )
        if record.patched and not saved.patched:
            self.patches.discard(record.number)
        return saved

    def amend(self, records: list[ChunkRecord]) -> list[ChunkRecord]:
        """Save several chunks whose bundles stay as they are. Their epochs still say when those were written."""
        amended = [replace(record, version=record.version + 1) for record in records]
        changes = [
            UpdateOne({"_id": self._id(record.number), "version": record.version - 1}, {"$set": vars(record)})
            for record in amended
        ]
        if changes and self._chunks.bulk_write(changes).matched_count < len(changes):
            raise TransientError(f'Another task wrote a chunk of "{self.collection}" at the same time.')
        return amended

    def remove(self, number: int | None = None) -> None:
        """Forget one chunk, or all of them."""
        self._chunks.delete_many(self._own if number is None else {"_id": self._id(number)})
        parts.discard(self._db, self.collection if number is None else self._id(number), keep=[])
        self.patches.discard(number)

    def _id(self, number: int) -> str:
        return f"{self.collection}${number:012d}"

    def _find(self, number: int, projection: list[str]) -> dict[str, Any]:
        found = self._chunks.find_one({"_id": self._id(number)}, projection)
        if found is None:
            raise RefusedError(f'The ledger has lost chunk {number} of "{self.collection}". Start the run again.')
        return found


def _record(found: dict[str, Any]) -> ChunkRecord:
    return ChunkRecord(**{name: found[name] for name in _RECORD_FIELDS if name in found})


def in_key_order(records: list[ChunkRecord], scope: str) -> list[ChunkRecord]:
    """Only the source can compare bounds, so the order is replayed from the cuts, oldest first."""
    following: dict[int | None, ChunkRecord | None] = {None: None}
    for record in records:
        if record.scope == scope:
            following[record.number], following[record.after] = following[record.after], record
    ordered, current = [], following[None]
    while current:
        ordered.append(current)
        current = following[current.number]
    return ordered
