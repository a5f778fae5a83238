"""One writer at a time. The lease is on each collection, so only mappings that overlap exclude each other."""

import math
import threading
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

import pymongo
from pymongo.errors import OperationFailure, PyMongoError

from airflow_rdb2mongo.errors import RefusedError, TransientError
from airflow_rdb2mongo.targets.mongo.connection import PASSING_CODES, Db, best_effort, is_router
from airflow_rdb2mongo.targets.mongo.documents import WRITE_COMMENT
from airflow_rdb2mongo.ledger.format import HEADS, VERSION, head_id, heads_of, next_epoch, upgrade
from airflow_rdb2mongo.ledger.processes import has_died, this_process

_RENEW_SECONDS = 10
# How often a holder that yields looks whether it has been asked to, and how long a request stands.
_TURN_SECONDS, _WANTED_SECONDS = 0.25, 5
# A write must time out this long before the lease could pass on.
_MARGIN_SECONDS = 20
# Ledger writes that follow each other this closely share one look at the lease.
FENCE_SECONDS = 0.25
# A lease that has not been renewed for this long has no task at work.
_IDLE_SECONDS = _RENEW_SECONDS + 5
_DAG_RUN_SECONDS = 600
_WANTED = {"$gt": ["$wanted_until", "$$NOW"]}
_UNEXPIRED = {"$gt": ["$lease.expires", "$$NOW"]}


class LeaseHeldError(RefusedError):
    """Another run is writing to one of the collections."""


class SealedError(RefusedError):
    """The collections belong to the application."""


class Manner(StrEnum):
    """How a holder takes turns. One that yields lets go when it is asked to, and all but a follower ask."""

    KEEPS = "keeps"
    YIELDS = "yields"
    FOLLOWS = "follows"


@dataclass(frozen=True)
class DagRun:
    """`airflow` is the installation's base URL, if it has one."""

    airflow: str
    dag_id: str
    run_id: str


@dataclass(frozen=True)
class Holder:
    """A run. Where it lives in `one_process`, that process's death frees the lease at once on its machine."""

    token: str
    label: str
    one_process: bool
    manner: Manner = Manner.KEEPS
    # Under a scheduler: the DAG run, and a field name for the one of its tasks that this process is.
    dag_run: DagRun | None = None
    task: str = ""

    @property
    def seconds(self) -> int:
        """Nothing renews a scheduler's run while its tasks wait in a queue."""
        return 120 if self.one_process else _DAG_RUN_SECONDS


class Lease:
    def __init__(self, db: Db, collections: Sequence[str], holder: Holder) -> None:
        self._db, self._heads = db, db[HEADS]
        self._collections, self.holder = collections, holder
        self._all = heads_of(collections)
        self._renewed_at = 0.0
        self._seen_at: dict[str, float] = {}
        # Another run is waiting for this one to yield.
        self.is_wanted = False
        self.epoch = self._take_in_turn()

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        ended = threading.Event()

        def beat() -> None:
            yields = self.holder.manner is not Manner.KEEPS
            while not ended.wait(_TURN_SECONDS):
                with suppress(PyMongoError):  # `guard` notices a lease that could not be renewed
                    if time.monotonic() - self._renewed_at > _RENEW_SECONDS:
                        self._renew(self.epoch)
                    if yields and self._heads.find_one({**self._all, "$expr": _WANTED}, ["_id"]):
                        self.is_wanted = True

        threading.Thread(target=beat, daemon=True).start()
        try:
            with self._at_work():
                yield
        finally:
            ended.set()

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        """A task may be between a look at the lease and its write. So the lease names those that are at work."""
        if not self.holder.task:
            yield
            return
        field, process = f"lease.at_work.{self.holder.task}", this_process()
        try:
            self._heads.update_many({**self._all, **self._mine(self.epoch)}, {"$set": {field: process}})
            yield
        finally:
            with best_effort():
                self._heads.update_many({**self._all, field: process}, {"$unset": {field: ""}})

    @contextmanager
    def guard(self, collection: str, seen_within: float = 0) -> Iterator[None]:
        """Around each write for a collection. It makes sure of the lease, and ends the write before that lapses."""
        if time.monotonic() - self._renewed_at > 2 * _RENEW_SECONDS:
            self._renew(self.epoch)
        deadline, now = self._renewed_at + self.holder.seconds - _MARGIN_SECONDS, time.monotonic()
        is_seen = now - self._seen_at.get(collection, -math.inf) < seen_within
        ours = {"_id": head_id(collection), **self._mine(self.epoch), "sync.sealed_at": None}
        if deadline <= now or not (is_seen or self._heads.find_one(ours, {"_id": 1})):
            raise TransientError(f'This run no longer holds the lease on "{collection}".')
        if not is_seen:
            self._seen_at[collection] = now
        with pymongo.timeout(max(deadline - time.monotonic(), 0.001)):
            yield

    def _mine(self, epoch: int) -> dict[str, Any]:
        return {"lease.token": self.holder.token, "lease.epoch": epoch, "lease.ended": None}

    def _expiry(self) -> dict[str, Any]:
        return {"$add": ["$$NOW", self.holder.seconds * 1000]}  # The server's clock is the only one that counts.

    def _renew(self, epoch: int) -> bool:
        started = time.monotonic()
        renewed = self._heads.update_many(
            {**self._all, **self._mine(epoch)}, [{"$set": {"lease.expires": self._expiry()}}]
        )
        if renewed.matched_count == len(self._collections):
            self._renewed_at = started
        return renewed.matched_count == len(self._collections)

    def _take_in_turn(self) -> int:
        asked = False
        while (others := _active(self._db, self._collections, besides=self.holder.token)) and self._may_ask(others):
            self._heads.update_many(
                self._all, [{"$set": {"wanted_until": {"$add": ["$$NOW", _WANTED_SECONDS * 1000]}}}]
            )
            asked = True
            time.sleep(_TURN_SECONDS)
        if self.holder.manner is Manner.FOLLOWS and self._heads.find_one({**self._all, "$expr": _WANTED}):
            raise LeaseHeldError("Another run is waiting for these collections.")
        try:
            epoch = self._take()
        except LeaseHeldError:
            if self._may_ask(_active(self._db, self._collections, besides=self.holder.token)):
                return self._take_in_turn()  # A sync slipped in.
            raise
        if asked:
            self._heads.update_many(self._all, {"$unset": {"wanted_until": ""}})
        return epoch

    def _may_ask(self, others: list[dict[str, Any]]) -> bool:
        return self.holder.manner is not Manner.FOLLOWS and all(other["manner"] != Manner.KEEPS for other in others)

    def _take(self) -> int:
        heads = list(self._heads.find(self._all, ["lease", "sync.sealed_at", "format", "head.state"]))
        if any(head.get("sync", {}).get("sealed_at") for head in heads):
            raise SealedError(
                "This migration is sealed: its collections belong to the application now. Nothing was written. "
                "A further collection needs a mapping of its own. To go back to the source, `rdb2mongo unseal`."
            )
        leases = [head["lease"] for head in heads if head.get("lease")]
        own = [lease["epoch"] for lease in leases if lease["token"] == self.holder.token]
        is_old = any("head" in head and head.get("format", 1) < VERSION for head in heads)
        if own and not is_old and self._renew(max(own)):
            return int(max(own))
        if absent := {head_id(name) for name in self._collections} - {head["_id"] for head in heads}:
            self._heads.bulk_write(
                [pymongo.UpdateOne({"_id": key}, {"$setOnInsert": {"lease": None}}, upsert=True) for key in absent]
            )
        epoch = next_epoch(self._db)
        process = this_process() if self.holder.one_process else None
        lease = {"token": self.holder.token, "label": self.holder.label, "epoch": epoch, "process": process}
        lease["manner"] = self.holder.manner.value
        if self.holder.dag_run:
            lease["dag_run"] = asdict(self.holder.dag_run)
        free = [
            {"lease": None},
            {"$expr": {"$lt": ["$lease.expires", "$$NOW"]}},
            {"lease.epoch": {"$in": own + [other["epoch"] for other in leases if _is_abandoned(other)]}},
        ]
        taking = [{"$set": {"lease": {"$mergeObjects": [{"$literal": lease}, {"expires": self._expiry()}]}}}]
        # A cutover may have ended since the heads were read, and a new pass would wipe its seal.
        self._heads.update_many({**self._all, "$or": free, "sync.sealed_at": None}, taking)
        if not self._renew(epoch):
            self._heads.update_many({**self._all, **self._mine(epoch)}, {"$set": {"lease": None}})
            raise self._refusal()
        self.outwait_earlier_writes()
        for stored in self._heads.find(self._all) if is_old else ():
            if change := upgrade(stored):
                self._heads.update_one({"_id": stored["_id"], **self._mine(epoch)}, {"$set": change})
        return epoch

    def _refusal(self) -> Exception:
        head = self._heads.find_one({**self._all, "lease.token": {"$exists": True, "$ne": self.holder.token}})
        if head is None:
            return TransientError("Another run was taking the lease at the same moment.")
        lease = head["lease"]
        if lease.get("ended"):
            return TransientError(
                f"A task of a run that has ended may still be writing: {lease['label']}. The lease is free once that "
                f"task has stopped, and at the latest at {lease['expires']:%H:%M:%S} UTC."
            )
        return LeaseHeldError(
            f"Another run is writing to these collections: {lease['label']}. Let it end. If it has died, its lease "
            f"lapses at {lease['expires']:%H:%M:%S} UTC."
        )

    def outwait_earlier_writes(self) -> None:
        """A server goes on with a lost client's last batch, and a shard with that of a lost mongos."""
        # In the middle of a batch, the command shown is one of its statements, and only `ns` names the collection.
        ours = [
            {"ns": {"$in": [f"{self._db.name}.{name}" for name in self._collections]}},
            *(
                {"ns": f"{self._db.name}.$cmd", f"command.{verb}": {"$in": list(self._collections)}}
                for verb in ("insert", "update", "delete")
            ),
        ]
        writes = {"$match": {"command.comment": WRITE_COMMENT, "$or": ours}}
        for scope in [{"localOps": True}, *([{"allUsers": True}] if is_router(self._db) else [])]:
            try:
                while list(self._db.client.admin.aggregate([{"$currentOp": scope}, writes, {"$project": {"op": 1}}])):
                    time.sleep(0.1)
            except OperationFailure as error:
                # Some hosted servers forbid $currentOp, and seeing the shards' operations takes the action inprog.
                if error.code in PASSING_CODES:
                    raise


def holds(db: Db, holder: Holder) -> bool:
    return db[HEADS].find_one({"lease.token": holder.token, "lease.ended": None}, ["_id"]) is not None


def release(db: Db, holder: Holder) -> None:
    db[HEADS].update_many({"lease.token": holder.token}, {"$set": {"lease": None}})


def leases_of_dag_runs(db: Db, collections: Sequence[str]) -> list[tuple[str, DagRun, bool]]:
    """The token and the run of each, and whether none of its tasks is renewing it."""
    renewed = {"$gt": ["$lease.expires", {"$add": ["$$NOW", (_DAG_RUN_SECONDS - _IDLE_SECONDS) * 1000]}]}
    return [
        (
            lease["token"],
            DagRun(**lease["dag_run"]),
            not db[HEADS].find_one({"lease.token": lease["token"], "$expr": renewed}, ["_id"]),
        )
        for lease in _active(db, collections)
        if lease.get("dag_run")
    ]


def end_lease(db: Db, token: str) -> None:
    """Its run has ended. None of its tasks can begin another write, and it is free once none is at work."""
    db[HEADS].update_many({"lease.token": token}, {"$set": {"lease.ended": True}})


def _is_abandoned(lease: dict[str, Any]) -> bool:
    if lease.get("ended"):
        return all(map(has_died, lease.get("at_work", {}).values()))
    return has_died(lease["process"])


def active_holder(
    db: Db, collections: Sequence[str], manners: Container[Manner] = tuple(Manner), besides: Holder | None = None
) -> str | None:
    leases = _active(db, collections, besides.token if besides else "")
    return next((lease["label"] for lease in leases if lease["manner"] in manners), None)


def _active(db: Db, collections: Sequence[str], besides: str = "") -> list[dict[str, Any]]:
    query = heads_of(collections) | {"lease.token": {"$ne": besides}, "lease.ended": None, "$expr": _UNEXPIRED}
    leases = {head["lease"]["token"]: head["lease"] for head in db[HEADS].find(query, ["lease"])}
    return [lease for lease in leases.values() if not has_died(lease["process"])]
