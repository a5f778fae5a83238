"""The ledger of a whole target database."""

from collections.abc import Sequence
from typing import Any

from airflow_rdb2mongo.ledger.base import Upkeep
from airflow_rdb2mongo.ledger.checkpoints import Checkpoints
from airflow_rdb2mongo.ledger.controls import ControlStore
from airflow_rdb2mongo.ledger.format import upgrade
from airflow_rdb2mongo.ledger.lease import Leases
from airflow_rdb2mongo.ledger.parts import KnownPart, bases
from airflow_rdb2mongo.ledger.states import CollectionState
from airflow_rdb2mongo.targets.mongo.connection import Db
from airflow_rdb2mongo.targets.mongo.ledger import blobs
from airflow_rdb2mongo.targets.mongo.ledger.audit_rows import ROWS
from airflow_rdb2mongo.targets.mongo.ledger.checkpoints import MongoCheckpoints
from airflow_rdb2mongo.targets.mongo.ledger.collection import read_states
from airflow_rdb2mongo.targets.mongo.ledger.controls import MongoControls
from airflow_rdb2mongo.targets.mongo.ledger.epochs import current_epoch
from airflow_rdb2mongo.targets.mongo.ledger.leases import MongoLeases
from airflow_rdb2mongo.targets.mongo.ledger.names import CHUNKS, STATES, state_id
from airflow_rdb2mongo.targets.mongo.ledger.parts import read_parts
from airflow_rdb2mongo.targets.mongo.ledger.upkeep import MongoUpkeep


class MongoLedger:
    def __init__(self, db: Db) -> None:
        self._db = db
        self.checkpoints: Checkpoints = MongoCheckpoints(db)
        self.controls: ControlStore = MongoControls(db)
        self.leases: Leases = MongoLeases(db)
        self.upkeep: Upkeep = MongoUpkeep(db)

    def states(self, collections: Sequence[str]) -> dict[str, CollectionState]:
        return read_states(self._db, collections)

    def parts(self, collections: Sequence[str]) -> dict[str, KnownPart]:
        return read_parts(self._db, collections)

    def current_epoch(self) -> int:
        return current_epoch(self._db)

    def sealed_tables(self, source: dict[str, str]) -> set[str]:
        same = {"head.source.server": source["server"], "head.source.database": source["database"]}
        sealed = list(
            self._db[STATES].find(
                same | {"sync.sealed_at": {"$ne": None}}, ["head.uuid", "head.uses.full_name", "head.uses.shape"]
            )
        )
        existing = {bytes(info["info"].get("uuid", b"")) for info in self._db.list_collections()} if sealed else set()
        states = [each["head"] for each in sealed if each["head"]["uuid"] in existing]
        return {
            node["full_name"]
            for state in states
            for node in state["uses"]
            if "full_name" in node and node.get("shape") != "aggregate"
        }

    def with_chunks(self, collections: Sequence[str]) -> set[str]:
        found = self._db[CHUNKS].find({"_id": blobs.starting_with(*(f"{name}$" for name in collections))}, ["_id"])
        return {each["_id"].partition("$")[0] for each in found}

    def with_audit_rows(self) -> set[str]:
        return set(self._db[ROWS].distinct("collection"))

    def read_cutover(self, collections: list[str]) -> dict[str, Any] | None:
        found = (
            self._db[STATES].find_one(
                {"_id": state_id(min(bases(collections)))}, ["cutover", "format", "head.state", "sync"]
            )
            or {}
        )
        return (found | upgrade(found)).get("cutover")

    def save_cutover(self, collections: list[str], outcome: dict[str, Any] | None) -> None:
        self._db[STATES].update_one(
            {"_id": state_id(min(bases(collections)))}, {"$set": {"cutover": outcome}}, upsert=True
        )
