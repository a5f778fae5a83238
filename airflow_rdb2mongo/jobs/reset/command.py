"""`reset` and `cleanup`: say what would go, or remove it. Neither needs the source."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.columns.fragments import BYTES, mask
from airflow_rdb2mongo.engine import door
from airflow_rdb2mongo.engine.expiry import overdue
from airflow_rdb2mongo.engine.glance import Glance
from airflow_rdb2mongo.engine.guards.binding import ledger_trouble, refuse_if_handed_over, show_source
from airflow_rdb2mongo.engine.parts.finding import is_from, known_names, mapped_table
from airflow_rdb2mongo.engine.parts.siblings import count_besides_parts, siblings
from airflow_rdb2mongo.engine.retries import process_holder
from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.layout.index_model import Index
from airflow_rdb2mongo.ledger.checkpoints import SyncCheckpoint
from airflow_rdb2mongo.ledger.entries import Entries
from airflow_rdb2mongo.ledger.flaws import EMPTIED, LOST_ROWS, RESETTING
from airflow_rdb2mongo.ledger.lease import SealedError
from airflow_rdb2mongo.ledger.parts import with_bases
from airflow_rdb2mongo.ledger.states import CollectionState, RowTotals
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.mapping.part_names import stored_in
from airflow_rdb2mongo.phases.load import stored_digests
from airflow_rdb2mongo.report.removals import Removal, Removals
from airflow_rdb2mongo.results import MAX_LISTED
from airflow_rdb2mongo.targets.base import Store, Target
from airflow_rdb2mongo.targets.registry import best_effort


def reset(mapping: Mapping, target: Target, confirmed: bool, changed_too: bool) -> Removals:
    states = _states_to_empty(mapping, target, thorough=False)
    names = list(states)
    records = {name: target.ledger.upkeep.count_records(name) for name in names}
    if not (confirmed and any(any(counts.values()) for counts in records.values())):
        plans = [_plan_reset(target.store(name), states[name], changed_too, names) for name in names]
        return Removals("reset", confirmed, [replace(each, ledger=records[each.name]) for each in plans])
    holder = process_holder("reset")
    try:
        lease = target.ledger.leases.take(names, holder)
        with lease.kept_alive():
            states = _states_to_empty(mapping, target, thorough=True)
            stores = [target.store(name, lease) for name in names]
            for store in stores:
                store.ledger.note_flaw(RESETTING if states[store.name] else EMPTIED)
            done = [_reset(store, states[store.name], changed_too, names) for store in stores]
            # The count of epochs stays, so that no task of an earlier run can be taken for one of the next.
            target.ledger.upkeep.remove_states(with_bases(names), lease.epoch)
    finally:
        with best_effort():
            target.ledger.leases.release(holder)
    return Removals("reset", True, [replace(each, ledger=records[each.name]) for each in done])


def _own_states(mapping: Mapping, target: Target) -> dict[str, CollectionState]:
    states = target.ledger.states(known_names(mapping.names, target.ledger))
    for name, state in states.items():
        if not is_from(mapping, name, state.source):
            raise RefusedError(
                f'"{name}" was migrated from {show_source(state.source)}, not from this mapping\'s '
                f"{mapping.source.name}.{mapped_table(mapping, name)}. Nothing was removed. Only the mapping that "
                "loaded it may do that."
            )
    return states


def _states_to_empty(mapping: Mapping, target: Target, thorough: bool) -> dict[str, CollectionState | None]:
    """None for a collection that holds no document of ours."""
    states, found = _own_states(mapping, target), dict[str, CollectionState | None]()
    for name, own in target.ledger.checkpoints.read(known_names(mapping.names, target.ledger)).items():
        store, state = target.store(name), states.get(name)
        refuse_if_handed_over(store)
        if own.sealed_at:
            raise SealedError(
                f'The migration is sealed: the documents of "{name}" belong to the application. Nothing was removed. '
                "`rdb2mongo cleanup` removes only the ledger."
            )
        flaw, uuid = target.ledger.upkeep.find_flaw(name, thorough), store.documents.uuid()
        is_same_collection = state is not None and state.uuid == uuid
        has_entries = is_same_collection and flaw in (None, RESETTING, LOST_ROWS)
        is_clear = has_entries or flaw == EMPTIED or store.documents.is_empty()
        if not is_clear and (trouble := ledger_trouble(Glance(target, [name]), name)):
            raise RefusedError(f"Nothing was removed: only the ledger can tell which documents are ours. {trouble}")
        found[name] = state if has_entries else None
    return found


def _entries(store: Store, state: CollectionState | None) -> Iterator[Entries]:
    if state:
        yield from filter(len, (store.entries(record, state) for record in store.ledger.records()))


def _plan_reset(store: Store, state: CollectionState | None, changed_too: bool, names: list[str]) -> Removal:
    """After a cut or a move, two chunks may have an entry for one `_id`. It is counted once."""
    going, gone, changed = 0, set[bytes](), dict[bytes, bytes]()
    for entries in _entries(store, state):
        stored = stored_digests(store.documents, entries.id, np.ones(len(entries), bool))
        intact, differs = entries.judge(stored)
        going += int((intact & ~mask(entries.gone)).sum())
        gone.update(entries.id.filter(intact & mask(entries.gone)).to_pylist())
        changed |= zip(entries.id.filter(differs).to_pylist(), stored.filter(differs).to_pylist(), strict=True)
    doubtful = pa.array(gone | changed.keys(), BYTES)
    for entries in _entries(store, state) if len(doubtful) else ():
        live = entries.filter(entries.among(doubtful) & ~mask(entries.gone))
        for key, (digest, pending, *_) in live.to_patch().items():
            if key not in changed or changed[key] in (digest, pending):
                gone.discard(key)
                changed.pop(key, None)
    left = sorted(changed.keys() - gone)
    going += len(gone) + (len(left) if changed_too else 0)
    return _outcome(store, state, going, [] if changed_too else left, going, names)


def _reset(store: Store, state: CollectionState | None, changed_too: bool, names: list[str]) -> Removal:
    removed, changed = 0, set[bytes]()
    for entries in _entries(store, state):
        count, left = door.discard(store, entries, changed_too)
        removed += count
        changed.update(left)
    ids = pa.array(sorted(changed), BYTES)  # Another chunk's entry may have fitted one of them.
    left = ids.filter(store.documents.holds(ids)).to_pylist()
    outcome = _outcome(store, state, removed, left, 0, names)
    for index in outcome.indexes:
        store.indexes.drop(index)
    store.ledger.note_flaw(EMPTIED)
    store.ledger.save_totals(RowTotals())
    store.target.ledger.upkeep.remove_records(store.name, store.guard)
    return outcome


def _outcome(
    store: Store, state: CollectionState | None, documents: int, changed: list[bytes], yet_to_go: int, names: list[str]
) -> Removal:
    """Documents that stay may rely on the indexes that we built. So may other parts, unless they are among `names`."""
    others = siblings(store)
    is_last = others.keys() <= set(names[: names.index(store.name)])
    if not others:
        staying = store.documents.count() - yet_to_go
    else:  # The mapping's last part speaks for all.
        is_followed = others.keys() & set(names[names.index(store.name) :])
        staying = 0 if is_followed else count_besides_parts(store, yet_to_go, others)
    built = {*(state.indexes if state else ()), *(index for part in others.values() for index in part.indexes)}
    return Removal(
        store.name,
        show_source(state.source) if state else None,
        documents,
        staying,
        len(changed),
        list(map(bson_bytes.show, changed[:MAX_LISTED])),
        sorted(store.indexes.names().intersection(built)) if is_last and not staying else [],
    )


def cleanup(mapping: Mapping, target: Target, confirmed: bool) -> Removals:
    names, states = known_names(mapping.names, target.ledger), _own_states(mapping, target)
    checkpoints = _refuse_unless_sealed(target, names)
    times = {index.expire_after for collection in mapping.collections for index in collection.indexes}
    for name, state in states.items():
        for index in overdue(target.store(name), (each for each in state.indexes if Index.expiry_in(each) in times)):
            raise RefusedError(
                f'The index {index} of "{name}" does not expire its documents yet. Nothing was removed. '
                "Run `rdb2mongo cutover` again, which needs the ledger for that."
            )
    plans = [
        Removal(
            name,
            show_source(states[name].source) if name in states else None,
            staying=target.store(name).documents.estimate(),
            ledger=target.ledger.upkeep.count_records(name),
            warning=checkpoints[name].written_to,
        )
        for name in names
    ]
    if not confirmed:
        return Removals("cleanup", False, plans, target.ledger.upkeep.unused_collections(besides=with_bases(names)))
    for name in target.uuids(names):  # From here on the mark does the seal's work.
        target.store(name).hand_over()
    for name in names:
        target.ledger.upkeep.remove_records(name, nullcontext)
    target.ledger.upkeep.remove_states(with_bases(names))
    return Removals("cleanup", True, plans, target.ledger.upkeep.drop_unused())


def _refuse_unless_sealed(target: Target, names: list[str]) -> dict[str, SyncCheckpoint]:
    checkpoints = target.ledger.checkpoints.read(names)
    for name in names:
        if not (checkpoints[name].sealed_at or target.store(name).is_handed_over()):
            raise RefusedError(
                f'"{name}" is not sealed, and until then runs and syncs need the ledger. Nothing was removed. '
                "`rdb2mongo cutover` seals it. A collection that was added after the seal needs a mapping of its own."
            )
    handed_over = {stored_in(name) for name in names if target.store(name).is_handed_over()}
    existing = target.uuids(list(set(map(stored_in, names)) - handed_over))
    for name, part in target.ledger.parts(names).items():
        if part.uuid and part.uuid == existing.get(stored_in(name)) and not part.is_sealed:
            raise RefusedError(
                f'The part "{name}" is not sealed, and a cleanup would stop its runs and syncs too. Nothing was '
                "removed. Cut its mapping over first, or reset it."
            )
    return checkpoints
