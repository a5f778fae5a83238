"""`reset` and `cleanup`: say what would go, or remove it. Neither needs the source."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.columns.fragments import BYTES, mask
from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.engine import door
from airflow_rdb2mongo.engine.retries import process_holder
from airflow_rdb2mongo.engine.guards.binding import ledger_trouble, refuse_if_handed_over, show_source
from airflow_rdb2mongo.phases.load import stored_digests
from airflow_rdb2mongo.results import MAX_LISTED
from airflow_rdb2mongo.report.removals import Removal, Removals
from airflow_rdb2mongo.sources.table_names import without_only
from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.targets.mongo.connection import Db, best_effort
from airflow_rdb2mongo.targets.mongo.ledger.damage import LOST_ROWS, find_flaw
from airflow_rdb2mongo.targets.mongo.documents import uuids
from airflow_rdb2mongo.ledger.entries import Entries
from airflow_rdb2mongo.ledger.flaws import EMPTIED, RESETTING
from airflow_rdb2mongo.targets.mongo.ledger.checkpoints import Following, read_following
from airflow_rdb2mongo.targets.mongo.handover import hand_over, is_handed_over
from airflow_rdb2mongo.targets.mongo.ledger.lease import Lease, SealedError, release
from airflow_rdb2mongo.targets.mongo.ledger.collection import Head, read_heads
from airflow_rdb2mongo.targets.mongo.ledger.upkeep import count_records, remove_heads, remove_records, unused_collections
from airflow_rdb2mongo.targets.mongo.store import Store


def reset(mapping: Mapping, db: Db, confirmed: bool, changed_too: bool) -> Removals:
    names, heads = mapping.names, _heads_to_empty(mapping, db, thorough=False)
    records = {name: count_records(db, name) for name in names}
    if not (confirmed and any(any(counts.values()) for counts in records.values())):
        plans = [_plan_reset(Store(db, name), heads[name], changed_too) for name in names]
        return Removals("reset", confirmed, [replace(each, ledger=records[each.name]) for each in plans])
    holder = process_holder("reset")
    try:
        lease = Lease(db, names, holder)
        with lease.kept_alive():
            heads = _heads_to_empty(mapping, db, thorough=True)
            stores = [Store(db, name, lease) for name in names]
            for store in stores:
                store.ledger.note_flaw(RESETTING if heads[store.name] else EMPTIED)
            done = [_reset(store, heads[store.name], changed_too) for store in stores]
            # The count of epochs stays, so that no task of an earlier run can be taken for one of the next.
            remove_heads(db, names, lease.epoch)
    finally:
        with best_effort():
            release(db, holder)
    return Removals("reset", True, [replace(each, ledger=records[each.name]) for each in done])


def _own_heads(mapping: Mapping, db: Db) -> dict[str, Head]:
    def plain(table: str) -> str:
        return without_only(table).rpartition(".")[2].lower()

    heads = read_heads(db, mapping.names)
    for node in (node for node in mapping.collections if node.name in heads):
        source = heads[node.name].source
        if (source["database"], plain(source["table"])) != (mapping.source.name, plain(node.table)):
            raise RefusedError(
                f'"{node.name}" was migrated from {show_source(source)}, not from this mapping\'s '
                f"{mapping.source.name}.{node.table}. Nothing was removed. Only the mapping that loaded it may do that."
            )
    return heads


def _heads_to_empty(mapping: Mapping, db: Db, thorough: bool) -> dict[str, Head | None]:
    """None for a collection that holds no document of ours."""
    heads, found = _own_heads(mapping, db), dict[str, Head | None]()
    for name, own in read_following(db, mapping.names).items():
        store, head = Store(db, name), heads.get(name)
        refuse_if_handed_over(store)
        if own.sealed_at:
            raise SealedError(
                f'The migration is sealed: the documents of "{name}" belong to the application. Nothing was removed. '
                "`rdb2mongo cleanup` removes only the ledger."
            )
        flaw, uuid = find_flaw(db, name, thorough), store.documents.uuid()
        is_bound = head is not None and head.uuid == uuid
        has_entries = is_bound and flaw in (None, RESETTING, LOST_ROWS)
        is_clear = has_entries or flaw == EMPTIED or store.documents.is_empty()
        if not is_clear and (trouble := ledger_trouble(store, head, uuid)):
            raise RefusedError(f"Nothing was removed: only the ledger can tell which documents are ours. {trouble}")
        found[name] = head if has_entries else None
    return found


def _entries(store: Store, head: Head | None) -> Iterator[Entries]:
    if head:
        yield from filter(len, (store.entries(record, head) for record in store.ledger.records()))


def _plan_reset(store: Store, head: Head | None, changed_too: bool) -> Removal:
    """After a cut or a move, two chunks may have an entry for one `_id`. It is counted once."""
    going, gone, changed = 0, set[bytes](), dict[bytes, bytes]()
    for entries in _entries(store, head):
        stored = stored_digests(store.documents, entries.id, np.ones(len(entries), bool))
        intact, differs = entries.judge(stored)
        going += int((intact & ~mask(entries.gone)).sum())
        gone.update(entries.id.filter(intact & mask(entries.gone)).to_pylist())
        changed |= zip(entries.id.filter(differs).to_pylist(), stored.filter(differs).to_pylist(), strict=True)
    doubtful = pa.array(gone | changed.keys(), BYTES)
    for entries in _entries(store, head) if len(doubtful) else ():
        live = entries.filter(entries.among(doubtful) & ~mask(entries.gone))
        for key, (digest, pending, *_) in live.to_patch().items():
            if key not in changed or changed[key] in (digest, pending):
                gone.discard(key)
                changed.pop(key, None)
    left = sorted(changed.keys() - gone)
    going += len(gone) + (len(left) if changed_too else 0)
    return _outcome(store, head, going, [] if changed_too else left, store.documents.count() - going)


def _reset(store: Store, head: Head | None, changed_too: bool) -> Removal:
    removed, changed = 0, set[bytes]()
    for entries in _entries(store, head):
        count, left = door.discard(store, entries, changed_too)
        removed += count
        changed.update(left)
    ids = pa.array(sorted(changed), BYTES)  # Another chunk's entry may have fitted one of them.
    left = ids.filter(store.documents.holds(ids)).to_pylist()
    outcome = _outcome(store, head, removed, left, store.documents.count())
    for index in outcome.indexes:
        store.indexes.drop(index)
    store.ledger.note_flaw(EMPTIED)
    remove_records(store.db, store.name, store.guard)
    return outcome


def _outcome(store: Store, head: Head | None, documents: int, changed: list[bytes], staying: int) -> Removal:
    """Documents that stay may rely on the indexes that we built."""
    return Removal(
        store.name,
        show_source(head.source) if head else None,
        documents,
        staying,
        len(changed),
        list(map(bson_bytes.show, changed[:MAX_LISTED])),
        sorted(store.indexes.names().intersection(head.indexes)) if head and not staying else [],
    )


def cleanup(mapping: Mapping, db: Db, confirmed: bool) -> Removals:
    names, heads = mapping.names, _own_heads(mapping, db)
    following = _refuse_unless_sealed(db, names)
    plans = [
        Removal(
            name,
            show_source(heads[name].source) if name in heads else None,
            staying=db[name].estimated_document_count(),
            ledger=count_records(db, name),
            warning=following[name].written_to,
        )
        for name in names
    ]
    if not confirmed:
        return Removals("cleanup", False, plans, unused_collections(db, besides=names))
    for name in uuids(db, names):  # From here on the mark does the seal's work.
        hand_over(db, name)
    for name in names:
        remove_records(db, name, nullcontext)
    remove_heads(db, names)
    for name in (unused := unused_collections(db, besides=[])):
        db.drop_collection(name)
    return Removals("cleanup", True, plans, unused)


def _refuse_unless_sealed(db: Db, names: list[str]) -> dict[str, Following]:
    following = read_following(db, names)
    for name in names:
        if not (following[name].sealed_at or is_handed_over(db, name)):
            raise RefusedError(
                f'"{name}" is not sealed, and until then runs and syncs need the ledger. Nothing was removed. '
                "`rdb2mongo cutover` seals it. A collection that was added after the seal needs a mapping of its own."
            )
    return following
