"""The ledger's collections, and the ids of their documents."""

from collections.abc import Iterable
from typing import Any

from airflow_rdb2mongo.mapping.reader import LEDGER_PREFIX

STATES = LEDGER_PREFIX
CHUNKS = f"{STATES}_chunks"


def state_id(collection: str) -> str:
    return f"collection${collection}"  # No collection's name holds "$".


def states_of(collections: Iterable[str]) -> dict[str, Any]:
    return {"_id": {"$in": [state_id(name) for name in collections]}}


def chunk_id(collection: str, number: int) -> str:
    return f"{collection}${number:012d}"


# The stored field, and those of its values that are no description of damage.
FLAW = "flaw"
