"""The ledger: for each collection a head, and a record of each chunk. docs/architecture.md has the stored format."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any, NoReturn, TypeAlias

from pymongo import UpdateOne
from pymongo.errors import DuplicateKeyError

from airflow_rdb2mongo.columns.named_arrays import Bundle, pack, unpack
from airflow_rdb2mongo.errors import RefusedError, TransientError
from airflow_rdb2mongo.targets.mongo.ledger import blobs
from airflow_rdb2mongo.targets.mongo.connection import Db
from airflow_rdb2mongo.ledger.flaws import FLAW, raise_flaw
from airflow_rdb2mongo.targets.mongo.ledger.checkpoints import stored_following
from airflow_rdb2mongo.ledger.format import CHUNKS, HEADS, VERSION, Codec, chunk_id, head_id, heads_of, upgrade
from airflow_rdb2mongo.targets.mongo.ledger.patches import Patches
from airflow_rdb2mongo.columns.bson_bytes import digest

# Beside the head: how many chunks, at least, were cut from others.
CUTS = "cuts"
# Numbers of rows: under `DOCUMENTS`, and under the `table_key` of each embedded table.
Rows: TypeAlias = dict[str, int]


class PassState(StrEnum):
    """Where a collection's latest pass over the source stands."""

    NEW = "new"
    RUNNING = "running"
    PAUSED = "paused"
    FAILED = "failed"
    DONE = "done"


# A DAG's task may be cleared and run again long after its pass was paused or had failed, and sync ends a pass anew.
_NEXT_STATES = {
    PassState.NEW: {PassState.RUNNING},
    PassState.RUNNING: {PassState.RUNNING, PassState.PAUSED, PassState.FAILED, PassState.DONE},
    PassState.PAUSED: {PassState.RUNNING, PassState.PAUSED, PassState.FAILED, PassState.DONE},
    PassState.FAILED: {PassState.RUNNING, PassState.PAUSED, PassState.FAILED, PassState.DONE},
    PassState.DONE: {PassState.RUNNING, PassState.FAILED, PassState.DONE},
}


@dataclass(frozen=True)
class Head:
    """A collection's binding to its source, and its latest pass over that source."""

    uuid: bytes
    source: dict[str, str]
    fingerprint: str = ""
    pass_number: int = 0
    state: PassState = PassState.NEW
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
    # The outcome of the last `verify` command, and the start of the last one that found nothing wrong. `verify` takes
    # no lease, so saving a head leaves these two as they are.
    verification: dict[str, Any] | None = None
    verified_epoch: int = 0
    # Sync has changed documents since the result was added up.
    outdated: bool = False
    # A guard stopped the pass, so the source may have been in no state to be read.
    distrusted: bool = False
    # The pass takes over documents that the ledger does not know.
    adopting: bool = False
    # The source that `--new-source` replaced. It counts only while the head is `redefined`.
    earlier_source: dict[str, str] | None = None

    def becoming(self, state: PassState) -> "Head":
        if state not in _NEXT_STATES[self.state]:
            raise RefusedError(f"This task's pass is {self.state} by now, and cannot be {state}. Start a new run.")
        return replace(self, state=state)

    @property
    def is_adopting(self) -> bool:
        return self.adopting and self.result is None

    @property
    def has_failed_verification(self) -> bool:
        return bool(self.verification and self.verification["problem_count"])


@dataclass(frozen=True)
class Tally:
    """The rows that a collection's documents hold `now`, and the most that they have held since a run last ended."""

    peak: Rows = field(default_factory=dict)
    now: Rows = field(default_factory=dict)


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
    # What is left for the reconciler: documents that no row gives, writes that a unique index refused, ids that another
    # chunk may have too, and writes that wait because they take embedded rows away.
    gone: int = 0
    blocked: int = 0
    contested: int = 0
    withheld: int = 0
    # The rows in its entries' documents, and how the blocked and withheld writes would change that.
    rows: Rows = field(default_factory=dict)
    unwritten: Rows = field(default_factory=dict)
    # A checksum of the ids of the root rows that gave no document, where rows can move.
    passed_over: str = ""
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
    # The reading that it had when `verify` last found a difference in it. Saving a chunk leaves this as it is.
    doubted: str | None = None

    def is_in_doubt(self, head: Head) -> bool:
        """A failed verification found a difference here, and the chunk has not been read back since."""
        is_unread = self.doubted == self.reading or self.state != "verified"
        return head.has_failed_verification and self.doubted is not None and is_unread

    def is_done(self, pass_number: int, verifying: bool) -> bool:
        return self.pass_number == pass_number and self.state in (
            ("verified",) if verifying else ("loaded", "verified")
        )

    @property
    def has_loose_ends(self) -> bool:
        return bool(self.gone or self.blocked or self.contested or self.withheld)


HEAD = Codec(
    Head,
    "uuid source fingerprint pass_number state repairing started_at uses indexes shard_key holder carried_over "
    "redefined error result verification verified_epoch outdated distrusted adopting earlier_source",
)
TALLY = Codec(Tally, "peak now")
RECORD = Codec(
    ChunkRecord,
    "number scope after low donors version epoch pass_number state reading documents inserted updated gone blocked "
    "contested withheld rows unwritten passed_over counts problems problem_count repairs repair_count stale patched "
    "checksums doubted",
)
_LEFT_TO_VERIFY = ("verification", "verified_epoch", "doubted")


def _own_fields(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in stored.items() if name not in _LEFT_TO_VERIFY}


def _read_head(stored: dict[str, Any]) -> Head:
    return replace(HEAD.decode(stored), state=PassState(stored["state"]))


def read_heads(db: Db, collections: Sequence[str]) -> dict[str, Head]:
    """Of those that have one."""
    stored = db[HEADS].find(heads_of(collections), ["head", "format"])
    found = {each["_id"]: (each | upgrade(each)).get("head") for each in stored}
    return {name: _read_head(head) for name in collections if (head := found.get(head_id(name)))}


def sealed_tables(db: Db, source: dict[str, str]) -> set[str]:
    """The full names of the tables in this source's database that other mappings have cut over to this target."""
    same = {"head.source.server": source["server"], "head.source.database": source["database"]}
    sealed = list(db[HEADS].find(same | {"sync.sealed_at": {"$ne": None}}, ["head.uuid", "head.uses.full_name"]))
    existing = {bytes(info["info"].get("uuid", b"")) for info in db.list_collections()} if sealed else set()
    heads = [each["head"] for each in sealed if each["head"]["uuid"] in existing]
    return {use["full_name"] for head in heads for use in head["uses"] if "full_name" in use}


def with_chunks(db: Db, collections: Sequence[str]) -> set[str]:
    """Those of which the ledger has any."""
    found = db[CHUNKS].find({"_id": blobs.starting_with(*(f"{name}$" for name in collections))}, ["_id"])
    return {each["_id"].partition("$")[0] for each in found}


def rebind_sealed(db: Db, collection: str, uuid: bytes) -> None:
    """Nobody can hold the lease on a sealed collection, so the seal stands in for it."""
    db[HEADS].update_one({"_id": head_id(collection), "sync.sealed_at": {"$ne": None}}, {"$set": {"head.uuid": uuid}})


def read_only() -> NoReturn:
    raise AssertionError("a write without the lease")


class Ledger:
    """One collection's part of the ledger. Each write is made inside `fence`, or names the lease's `epoch` itself."""

    def __init__(
        self, db: Db, collection: str, epoch: int = 0, fence: Callable[[], AbstractContextManager[None]] = read_only
    ) -> None:
        self.collection, self.epoch = collection, epoch
        self._db, self._chunks, self._fence = db, db[CHUNKS], fence
        self.patches = Patches(db, collection, fence)
        self._own = {"_id": blobs.starting_with(f"{collection}$")}

    def head(self) -> Head | None:
        return read_heads(self._db, [self.collection]).get(self.collection)

    def save_head(self, head: Head, tally: Tally | None = None, is_first: bool = False, **following: Any) -> None:
        """With it, at once, the tally and any fields of its `Following`. The first takes the place of any other."""
        stored = HEAD.encode(head)
        change = {"head": stored} if is_first else {f"head.{name}": each for name, each in _own_fields(stored).items()}
        change |= {"format": VERSION} | stored_following(following)
        change |= {"tally": TALLY.encode(tally)} if tally else {}
        self._change({"$set": change} | ({"$unset": {FLAW: "", CUTS: ""}} if is_first else {}))

    def note_flaw(self, flaw: str) -> None:
        """It stands until a first head is saved."""
        self._change({"$set": {FLAW: flaw}})

    def note_outdated(self) -> None:
        self._change({"$set": {"head.outdated": True}})

    def note_passed_verification(self, head: Head, outcome: dict[str, Any], clean_up_to_epoch: int) -> None:
        """`verify` takes no lease. This outcome is dropped if another pass has begun since it read `head`."""
        same = {"_id": head_id(self.collection), "head.uuid": head.uuid, "head.pass_number": head.pass_number}
        change = {"$set": {"head.verification": outcome}, "$max": {"head.verified_epoch": clean_up_to_epoch}}
        self._db[HEADS].update_one(same, change)

    def note_failed_verification(self, head: Head, outcome: dict[str, Any], chunks: Sequence[int] | None) -> None:
        """It stands until these chunks, or with None all of them, have been read back and are right."""
        doubted = self._own if chunks is None else {"_id": {"$in": list(map(self._id, chunks))}}
        self._chunks.update_many(doubted, [{"$set": {"doubted": "$reading"}}])
        same = {"_id": head_id(self.collection), "head.uuid": head.uuid}
        self._db[HEADS].update_one(same, {"$set": {"head.verification": outcome}})
        if chunks is not None:  # Those of an earlier verification have just been found right.
            others = {"$and": [self._own, {"$nor": [doubted]}], "doubted": {"$ne": None}}
            self._chunks.update_many(others, {"$set": {"doubted": None}})

    def forget_verification(self, head: Head) -> None:
        """The one that `head` has, and no later one."""
        same = self._leased | {"head.verification": {"$eq": head.verification}}
        self._db[HEADS].update_one(same, {"$set": {"head.verification": None}})

    def tally(self) -> Tally:
        return TALLY.decode(
            (self._db[HEADS].find_one({"_id": head_id(self.collection)}, ["tally"]) or {}).get("tally", {})
        )

    def save_tally(self, tally: Tally) -> None:
        self._change({"$set": {"tally": TALLY.encode(tally)}})

    def add_to_tally(self, change: Rows, least: Rows) -> bool:
        """Only where it then stands at `least` at the lowest. That is one step, as several tasks may write at once."""
        enough = {f"tally.now.{key}": {"$gte": rows - change[key]} for key, rows in least.items()}
        adding = {"$inc": {f"tally.now.{key}": rows for key, rows in change.items()}}
        if self._db[HEADS].update_one(self._leased | enough, adding).matched_count:
            return True
        with self._fence():
            return False

    @property
    def _leased(self) -> dict[str, Any]:
        return {"_id": head_id(self.collection), "lease.epoch": self.epoch}

    def _change(self, change: dict[str, Any]) -> None:
        if not self._db[HEADS].update_one(self._leased, change).matched_count:
            raise TransientError(f'This run no longer holds the lease on "{self.collection}".')

    def records(self, only: list[str] | None = None, numbers: Sequence[int] | None = None) -> list[ChunkRecord]:
        """Other fields than `only` have their defaults."""
        query = self._own if numbers is None else {"_id": {"$in": list(map(self._id, numbers))}}
        names = RECORD.names if only is None else list(map(RECORD.name, only))
        return list(map(RECORD.decode, self._chunks.find(query, names).sort("_id")))

    def record(self, number: int) -> ChunkRecord:
        return RECORD.decode(self._find(number, RECORD.names))

    def bundle(self, number: int, name: str) -> Bundle:
        """A chunk's "documents" or "marks"; empty where it has none."""
        incomplete = None
        while True:
            found = self._find(number, [f"bundles.{name}", f"checksums.{name}"])
            stowed, checksum = found.get("bundles", {}).get(name), found.get("checksums", {}).get(name)
            try:
                data = blobs.fetch(self._db, stowed) if stowed else b""
            except TransientError:  # A writer may have replaced it between the two reads.
                if stowed == incomplete:
                    raise_flaw(self._db, self.collection, f"{blobs.PARTS} has lost a part of chunk {number}")
                incomplete = stowed
                continue
            if checksum not in (None, digest(data)):
                raise_flaw(self._db, self.collection, f"chunk {number} fails its checksum")
            return unpack(data) if data else {}

    def add(
        self, scope: str, after: ChunkRecord | None, low: list[bytes | None] | None, is_first: bool = False
    ) -> ChunkRecord:
        last = None if is_first else self._chunks.find_one(self._own, ["number"], sort=[("_id", -1)])
        record = ChunkRecord(last["number"] + 1 if last else 1, scope, low=low, epoch=self.epoch)
        if after:
            donors = [*after.donors, *([after.number] if after.version else [])]
            record = replace(record, after=after.number, donors=donors, doubted=after.doubted)
        try:
            with self._fence():
                self._chunks.insert_one({"_id": self._id(record.number), **RECORD.encode(record)})
        except DuplicateKeyError:  # Another task cut another chunk at the same moment.
            return self.add(scope, after, low)
        if after:
            self._change({"$inc": {CUTS: 1}})
        return record

    def save(self, record: ChunkRecord, **bundles: Bundle) -> ChunkRecord:
        """Succeeds only if nobody has saved the chunk since `record` was read."""
        with self._fence():
            return self._save(record, bundles)

    def _save(self, record: ChunkRecord, bundles: dict[str, Bundle]) -> ChunkRecord:
        key, saved = self._id(record.number), replace(record, version=record.version + 1, epoch=self.epoch)
        saved = replace(saved, patched=0) if "documents" in bundles else saved
        packed = {name: pack(bundle) if bundle else b"" for name, bundle in bundles.items()}
        saved = replace(saved, checksums=record.checksums | {name: digest(data) for name, data in packed.items()})
        stowed = {
            name: blobs.stow(self._db, key, data) if data else None
            for name, data in packed.items()
            if saved.checksums[name] != record.checksums.get(name)
        }
        before = self._chunks.find_one_and_update(
            {"_id": key, "version": record.version, "epoch": {"$lte": self.epoch}},
            {"$set": _own_fields(RECORD.encode(saved)) | {f"bundles.{name}": each for name, each in stowed.items()}},
            {f"bundles.{name}.parts": 1 for name in ("documents", "marks")},
        )
        if before is None:
            raise TransientError(f'Another task wrote chunk {record.number} of "{self.collection}" at the same time.')
        earlier = before.get("bundles", {})
        if any(value and value["parts"] for name, value in earlier.items() if name in stowed):
            blobs.discard(
                self._db, key, [part for value in (earlier | stowed).values() if value for part in value["parts"]]
            )
        if record.patched and not saved.patched:
            self.patches.discard(record.number)
        return saved

    def amend(self, records: list[ChunkRecord]) -> list[ChunkRecord]:
        """Save several chunks whose bundles stay as they are. Their epochs still say when those were written."""
        amended = [replace(record, version=record.version + 1) for record in records]
        changes = [
            UpdateOne(
                {"_id": self._id(record.number), "version": record.version - 1, "epoch": {"$lte": self.epoch}},
                {"$set": _own_fields(RECORD.encode(record))},
            )
            for record in amended
        ]
        if changes:
            with self._fence():
                if self._chunks.bulk_write(changes).matched_count < len(changes):
                    raise TransientError(f'Another task wrote a chunk of "{self.collection}" at the same time.')
        return amended

    def remove(self, number: int | None = None) -> None:
        """Forget one chunk, or all of them."""
        with self._fence():
            if number is not None and self.record(number).after is not None:
                self._change({"$inc": {CUTS: -1}})
            self._chunks.delete_many(self._own if number is None else {"_id": self._id(number)})
            blobs.discard(self._db, self.collection if number is None else self._id(number), keep=[])
        self.patches.discard(number)

    def _id(self, number: int) -> str:
        return chunk_id(self.collection, number)

    def _find(self, number: int, projection: list[str]) -> dict[str, Any]:
        found = self._chunks.find_one({"_id": self._id(number)}, projection)
        if found is None:
            raise RefusedError(f'The ledger has lost chunk {number} of "{self.collection}". Start the run again.')
        return found


def in_key_order(records: list[ChunkRecord], scope: str) -> list[ChunkRecord]:
    """Only the source can compare bounds, so the order is replayed from the cuts, oldest first.

    A damaged ledger can still be shown: what was cut from a lost chunk is left out.
    """
    following: dict[int | None, ChunkRecord | None] = {None: None}
    for record in records:
        if record.scope == scope:
            following[record.number], following[record.after] = following.get(record.after), record
    ordered, current = [], following[None]
    while current:
        ordered.append(current)
        current = following[current.number]
    return ordered
