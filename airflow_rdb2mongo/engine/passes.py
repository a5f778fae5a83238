"""Begin a pass over the source, or go on with an unfinished one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from airflow_rdb2mongo.engine.adoption import state_to_adopt_with
from airflow_rdb2mongo.engine.guards.deletes import DeleteGuard
from airflow_rdb2mongo.engine.guards.ownership import owned_states
from airflow_rdb2mongo.engine.guards.parts import refuse_others_parts
from airflow_rdb2mongo.engine.indexes import drop_unwanted
from airflow_rdb2mongo.engine.row_account import describe_nodes
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.errors import GuardError, Rdb2MongoError, TransientError
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.ledger.audit import SET_ASIDE
from airflow_rdb2mongo.ledger.checkpoints import SyncCheckpoint
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.format import UNKNOWN_FINGERPRINT
from airflow_rdb2mongo.ledger.lease import Holder
from airflow_rdb2mongo.ledger.states import CollectionState, PassState, RowTotals
from airflow_rdb2mongo.sources.changes import NoLogError
from airflow_rdb2mongo.targets.registry import best_effort

# After a failure people mend the source, anywhere in it. Up to this many chunks, reading it all again is cheap.
RESTART_UP_TO_CHUNKS = 100


@contextmanager
def writing(session: Session, holder: Holder) -> Iterator[Session]:
    """Take the lease, or join it where `holder` has it already. Leaving does not release it."""
    if not session.ledger.leases.holds(holder):  # Not even the ledger is written to before this.
        owned_states(session, session.collections)
        refuse_others_parts(session)
        for collection in session.collections:
            session.store(collection).sharding.refuse_unless_fit(collection.shard)
            if collection.clustered:
                session.store(collection).documents.refuse_unless_clustered()
    lease = session.ledger.leases.take(session.leased_names, holder)
    session = replace(session, lease=lease)
    try:
        with lease.kept_alive(), session.target.translated_errors():
            yield session
    except Rdb2MongoError as error:
        with best_effort():
            for store in () if isinstance(error, TransientError) else map(session.store, session.collections):
                if (state := store.ledger.state()) and state.status is PassState.RUNNING:
                    state = replace(state, error=str(error), distrusted=isinstance(error, GuardError))
                    store.ledger.save_state(state.becoming(PassState.FAILED))
        raise


def open_passes(session: Session) -> list[CollectionState]:
    """For each collection, go on with an unfinished pass over the source, or start the next."""
    start = _start_of_log(session)
    pairs = list(zip(session.collections, owned_states(session, session.collections), strict=True))
    if session.options.adopt:
        pairs = [(collection, state_to_adopt_with(session, collection, state)) for collection, state in pairs]
    new = _start_afresh(session, [collection for collection, state in pairs if state is None])
    return [_open_pass(session, collection, state or new[collection.name], start) for collection, state in pairs]


def _start_afresh(session: Session, collections: list[Collection]) -> dict[str, CollectionState]:
    """They are new, or were dropped: whatever the ledger remembers is of documents that no longer exist."""
    if not (names := [collection.name for collection in collections]):
        return {}
    keeping, chunked = session.ledger.with_audit_rows(), session.ledger.with_chunks(names)
    for collection in collections:
        store = session.store(collection)
        if store.name in keeping:
            store.audit_rows.drop()
        if store.name in chunked:
            store.ledger.remove()
        with store.guard():
            store.documents.create(collection.clustered)
    made = session.target.uuids(names)
    return {
        each.name: CollectionState(made.get(each.name, b""), session.source.origin(each.root)) for each in collections
    }


def _start_of_log(session: Session) -> dict[str, Any]:
    """Taken before any chunk is read, so that a later sync misses nothing."""
    now = time.time()
    checkpoints = SyncCheckpoint(synced_to=now, changed_at=now, rescanning=session.options.because)
    # A load needs no grant on the log, unless it is to be followed.
    with suppress(NoLogError, *([] if session.mapping.sync_every else [Rdb2MongoError])):
        log = session.source.log()
        checkpoints = replace(checkpoints, position=asdict(log.end()), retention_seconds=log.retention_seconds)
    return {name: value for name, value in asdict(checkpoints).items() if name != "is_used"}


def _open_pass(
    session: Session, collection: Collection, state: CollectionState, start: dict[str, Any]
) -> CollectionState:
    assert session.lease is not None
    store, source, repair = session.store(collection), session.source.origin(collection.root), session.options.repair
    unchanged = (state.fingerprint, state.source) == (collection.fingerprint, source)
    is_same = unchanged or (state.fingerprint, state.source) == (UNKNOWN_FINGERPRINT, source)
    resuming = unchanged and state.repairing >= repair and state.adopting >= session.options.adopt
    if resuming and state.status is PassState.FAILED:
        done = [record for record in store.ledger.records() if record.pass_number == state.pass_number]
        resuming = len(done) > RESTART_UP_TO_CHUNKS and not (state.distrusted or repair)
        for record in filter(_had_trouble, done) if resuming else ():
            store.ledger.save(replace(record, state="planned"))
    is_first, is_new = (
        state.status is PassState.NEW,
        not resuming or state.status is PassState.DONE or bool(session.options.because and state.result),
    )
    if is_new:
        state = replace(
            state, pass_number=state.pass_number + 1, started_at=datetime.now(UTC), repairing=repair, carried_over=0
        )
    elif state.holder != session.lease.holder.token:
        done = [
            record for record in store.ledger.records() if record.is_done(state.pass_number, session.options.verify)
        ]
        state = replace(state, carried_over=len(done))
    if is_new and not is_first:
        DeleteGuard(store, collection, state, allow_deletes=False).note_growth_before_pass()
    if collection.part is not None or any(index.expire_after is not None for index in collection.indexes):
        store.indexes.stop_expiry()  # The collection's other parts may be sealed.
    indexes = drop_unwanted(store, collection, state.indexes)
    if collection.shard:
        store.sharding.shard(collection.shard)
        indexes.discard(collection.shard.index_name)  # It is the cluster's now, and can no longer be dropped.
    if state.verification and not (state.has_failed_verification or session.options.by_sync):
        store.ledger.forget_verification(state)  # It was of an earlier load.
        state = replace(state, verification=None)
    state = replace(
        state.becoming(PassState.RUNNING),
        source=source,
        fingerprint=collection.fingerprint,
        redefined=state.redefined or not (is_first or is_same),
        earlier_source=state.source if state.source != source else state.earlier_source if state.redefined else None,
        adopting=session.options.adopt or state.is_adopting,
        nodes=describe_nodes(collection),
        indexes=sorted(indexes),
        shard_key=list(collection.shard.fields if collection.shard else ()),
        holder=session.lease.holder.token,
        error=None,
        result=None,
        outdated=False,
        distrusted=False,
    )
    store.ledger.save_state(
        state, RowTotals() if is_first else None, is_first, **(start if is_new else {"error": None})
    )
    return state


def _had_trouble(record: ChunkRecord) -> bool:
    return bool(
        record.problem_count
        or record.stale
        or record.has_loose_ends
        or record.updated
        or any(label.startswith(SET_ASIDE) for _, label, _ in record.counts)
    )
