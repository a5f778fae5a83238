"""Find out whether a collection's ledger is whole. At a glance that takes a few requests, and reads no entries."""

from collections.abc import Iterator
from typing import Any

from airflow_rdb2mongo.errors import LedgerError
from airflow_rdb2mongo.ledger.audit import SET_ASIDE
from airflow_rdb2mongo.ledger.flaws import LOST_ROWS
from airflow_rdb2mongo.ledger.format import DOCUMENTS
from airflow_rdb2mongo.ledger.states import PassState
from airflow_rdb2mongo.targets.mongo.connection import Db, patiently
from airflow_rdb2mongo.targets.mongo.ledger import blobs
from airflow_rdb2mongo.targets.mongo.ledger.audit_rows import ROWS
from airflow_rdb2mongo.targets.mongo.ledger.collection import CUTS, MongoCollectionLedger
from airflow_rdb2mongo.targets.mongo.ledger.epochs import current_epoch
from airflow_rdb2mongo.targets.mongo.ledger.names import CHUNKS, FLAW, STATES, state_id
from airflow_rdb2mongo.targets.mongo.ledger.patches import PATCH_COUNT, PATCHES, patch_prefix, patches_due

_ARRAYS = ("documents", "digests", "marks")
_OF_A_CHUNK = ["number", "scope", "after", "epoch", "patched", PATCH_COUNT, *(f"bundles.{n}.parts" for n in _ARRAYS)]
# What is wrong, and what tells this case of it from another.
_Finding = tuple[str, object]


def find_flaw(db: Db, collection: str, thorough: bool = False) -> str | None:
    """A writer can make one look go wrong, so only what two looks find counts. `thorough` tests the checksums too."""
    flaw = None
    if first := set(_look(db, collection)):
        flaw = next((found[0] for found in _look(db, collection) if found in first), None)
    if thorough and flaw in (None, LOST_ROWS):
        ledger = MongoCollectionLedger(db, collection)
        try:
            for record in ledger.records(["number", "scope"]):
                for name in _ARRAYS:
                    ledger.arrays(record.number, name)
        except LedgerError:
            return find_flaw(db, collection) or "a chunk fails its checksum"
    return flaw


def _look(db: Db, collection: str) -> Iterator[_Finding]:
    stored = db[STATES].find_one({"_id": state_id(collection)}) or {}
    if stored.get(FLAW):
        yield stored[FLAW], None
        return
    chunks = list(db[CHUNKS].find({"_id": blobs.starting_with(f"{collection}$")}, _OF_A_CHUNK))
    if not (state := stored.get("head")):
        if chunks:
            yield f"{STATES} has lost the collection's state", None
        return
    if _lacks_chunks(stored, chunks):
        yield f"{CHUNKS} has lost chunks", None
    if chunks and max(chunk["epoch"] for chunk in chunks) > current_epoch(db):
        yield f"{STATES} has lost its count of runs", None
    yield from _lost_parts(db, collection, chunks)
    yield from _lost_patches(db, collection, chunks)
    if _lacks_rows(db, collection, state):
        yield LOST_ROWS, None


def _lacks_rows(db: Db, collection: str, state: dict[str, Any]) -> bool:
    due: int = sum(account["set_aside"] for account in (state["result"] or {}).get("accounts", ()))
    if not due or state["state"] != PassState.DONE:
        return False
    if state.get("outdated"):  # Sync may have migrated any of them since.
        return not db.list_collection_names(filter={"name": ROWS})
    return db[ROWS].count_documents({"collection": collection, "kind": SET_ASIDE}, limit=due) < due


def _lacks_chunks(stored: dict[str, Any], chunks: list[dict[str, Any]]) -> bool:
    state, numbers = stored["head"], {chunk["number"] for chunk in chunks}
    scopes = {node["scope"] for node in state["uses"]}
    current = [chunk for chunk in chunks if chunk["scope"] in scopes]
    return (
        len(current) < (state["result"] or {}).get("chunks", 0)
        or sum(chunk["after"] is not None for chunk in chunks) < stored.get(CUTS, 0)
        or any(chunk["after"] is not None and chunk["after"] not in numbers for chunk in current)
        or (not chunks and stored.get("tally", {}).get("now", {}).get(DOCUMENTS, 0) > 0)
    )


def _lost_parts(db: Db, collection: str, chunks: list[dict[str, Any]]) -> Iterator[_Finding]:
    named = (arrays for chunk in chunks for arrays in chunk.get("bundles", {}).values() if arrays)
    if due := {part for arrays in named for part in arrays["parts"]}:
        found = db[blobs.PARTS].find({"_id": blobs.starting_with(f"{collection}$")}, ["_id"])
        for part in due.difference(each["_id"] for each in found):
            yield f"{blobs.PARTS} has lost parts of chunks", part


def _lost_patches(db: Db, collection: str, chunks: list[dict[str, Any]]) -> Iterator[_Finding]:
    def count(*prefixes: str) -> int:
        with patiently():
            return db[PATCHES].count_documents({"_id": blobs.starting_with(*prefixes)})

    due = {patch_prefix(collection, c["number"], c["patched"]): patches_due(c) for c in chunks if patches_due(c)}
    if due and count(*due) < sum(due.values()):
        yield from ((f"{PATCHES} has lost changes to chunks", each) for each in due if count(each) < due[each])
