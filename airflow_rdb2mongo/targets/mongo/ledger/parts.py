"""Find a collection's parts in the ledger."""

from collections.abc import Sequence

from airflow_rdb2mongo.ledger.format import DOCUMENTS
from airflow_rdb2mongo.ledger.parts import KnownPart
from airflow_rdb2mongo.mapping.part_names import prefix_of_parts, stored_in
from airflow_rdb2mongo.targets.mongo.connection import Db
from airflow_rdb2mongo.targets.mongo.ledger import blobs
from airflow_rdb2mongo.targets.mongo.ledger.names import STATES, state_id

_FIELDS = ["head.uuid", "head.source", "head.indexes", f"tally.now.{DOCUMENTS}", "sync.sealed_at"]


def read_parts(db: Db, names: Sequence[str]) -> dict[str, KnownPart]:
    collections = set(map(stored_in, names))
    prefixes = blobs.starting_with(*(state_id(prefix_of_parts(name)) for name in collections))["$in"]
    found = db[STATES].find({"_id": {"$in": [*map(state_id, collections), *prefixes]}}, _FIELDS).sort("_id")
    return {
        each["_id"].removeprefix(state_id("")): KnownPart(
            **each.get("head", {}),
            documents=each.get("tally", {}).get("now", {}).get(DOCUMENTS, 0),
            is_sealed=bool(each.get("sync", {}).get("sealed_at")),
        )
        for each in found
    }
