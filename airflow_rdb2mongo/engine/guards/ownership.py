"""Whose collection it is, and which pass over the source a run belongs to."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from airflow_rdb2mongo.errors import GuardError, Rdb2MongoError, RefusedError, TransientError
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.engine.row_account import describe_uses
from airflow_rdb2mongo.engine.adoption import head_to_adopt_with
from airflow_rdb2mongo.engine.guards.binding import ledger_trouble, not_ours, other_source, refuse_if_handed_over
from airflow_rdb2mongo.engine.guards.deletes import DeleteGuard
from airflow_rdb2mongo.engine.indexes import drop_unwanted
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.phases.clean import SET_ASIDE
from airflow_rdb2mongo.sources.changes import NoLogError
from airflow_rdb2mongo.targets.mongo.connection import best_effort, translated_errors
from airflow_rdb2mongo.targets.mongo.documents import uuids
from airflow_rdb2mongo.targets.mongo.ledger.checkpoints import Following
from airflow_rdb2mongo.ledger.format import UNKNOWN_FINGERPRINT
from airflow_rdb2mongo.targets.mongo.ledger.audit_rows import with_kept_rows
from airflow_rdb2mongo.targets.mongo.ledger.lease import Holder, Lease, holds
from airflow_rdb2mongo.targets.mongo.ledger.collection import ChunkRecord, Head, PassState, Tally, read_heads, with_chunks
from airflow_rdb2mongo.targets.mongo.store import Store

# After a failure people mend the source, anywhere in it. Up to this many chunks, reading it all again is cheap.
_RESTART_UP_TO_CHUNKS = 100


def bound_head(store: Store, source: dict[str, str] | None, keep_existing: bool, thorough: bool = False) -> Head | None:
    """The collection's head, or None where it is free to start. It refuses one that is not ours, and only reads.

    `thorough` reads all of its ledger.
    """
    head, uuid = store.ledger.head(), store.documents.uuid()
    _refuse_unless_ours(store, head, uuid, keep_existing, thorough)
    return _from_source(store.name, head if head and head.uuid == uuid else None, source)


def bound_heads(session: Session, collections: Sequence[Collection], is_planned: bool = False) -> list[Head | None]:
    """As `bound_head`, for all of them. Once work `is_planned`, no option allows another source.

    An adoption is given the heads as they are, whatever collection they were written for.
    """
    names, options = [collection.name for collection in collections], session.options
    heads, existing, found = read_heads(session.db, names), uuids(session.db, names), []
    for each in collections:
        store, head, uuid = session.store(each), heads.get(each.name), existing.get(each.name)
        is_adopting = options.adopt and not is_planned and uuid is not None
        if is_adopting:
            refuse_if_handed_over(store)
        elif not is_planned:
            _refuse_unless_ours(store, head, uuid, each.keep_existing)
        source = None if options.new_source and not is_planned else session.source.origin(each.root)
        found.append(_from_source(each.name, head if head and (is_adopting or head.uuid == uuid) else None, source))
    return found


def _refuse_unless_ours(
    store: Store, head: Head | None, uuid: bytes | None, keep_existing: bool, thorough: bool = False
) -> None:
    if uuid is None:
        return
    refuse_if_handed_over(store)
    if trouble := ledger_trouble(store, head, uuid, thorough):
        raise trouble
    if not ((head and head.uuid == uuid) or keep_existing or store.documents.is_empty()):
        raise not_ours(store.name)


def _from_source(name: str, head: Head | None, source: dict[str, str] | None) -> Head | None:
    if head and source is not None and head.source != source:
        raise other_source(name, head.source, source)
    return head


@contextmanager
def writing(session: Session, holder: Holder) -> Iterator[Session]:
    """Take the lease, or join it where `holder` has it already. Leaving does not release it."""
    if not holds(session.db, holder):  # Not even the ledger is written to before this.
        bound_heads(session, session.collections)
        for collection in session.collections:
            session.store(collection).sharding.refuse_unless_fit(collection.shard)
    lease = Lease(session.db, session.names, holder)
    session = replace(session, lease=lease)
    try:
        with lease.kept_alive(), translated_errors():
            yield session
    except Rdb2MongoError as error:
        with best_effort():
            for store in () if isinstance(error, TransientError) else map(session.store, session.collections):
                if (head := store.ledger.head()) and head.state is PassState.RUNNING:
                    head = replace(head, error=str(error), distrusted=isinstance(error, GuardError))
                    store.ledger.save_head(head.becoming(PassState.FAILED))
        raise


def open_passes(session: Session) -> list[Head]:
    """For each collection, go on with an unfinished pass over the source, or start the next."""
    start = _start_of_log(session)
    pairs = list(zip(session.collections, bound_heads(session, session.collections), strict=True))
    if session.options.adopt:
        pairs = [(collection, head_to_adopt_with(session, collection, head)) for collection, head in pairs]
    new = _start_afresh(session, [collection for collection, head in pairs if head is None])
    return [_open_pass(session, collection, head or new[collection.name], start) for collection, head in pairs]


def _start_afresh(session: Session, collections: list[Collection]) -> dict[str, Head]:
    """They are new, or were dropped: whatever the ledger remembers is of documents that no longer exist."""
    if not (names := [collection.name for collection in collections]):
        return {}
    keeping, chunked = with_kept_rows(session.db), with_chunks(session.db, names)
    for store in map(session.store, collections):
        if store.name in keeping:
            store.kept_rows.drop()
        if store.name in chunked:
            store.ledger.remove()
        with store.guard():
            store.documents.create()
    made = uuids(session.db, names)
    return {each.name: Head(made.get(each.name, b""), session.source.origin(each.root)) for each in collections}


def _start_of_log(session: Session) -> dict[str, Any]:
    """Taken before any chunk is read, so that a later sync misses nothing."""
    now = time.time()
    following = Following(synced_to=now, changed_at=now, comparing=session.options.because)
    # A load needs no grant on the log, unless it is to be followed.
    with suppress(NoLogError, *([] if session.mapping.sync_every else [Rdb2MongoError])):
        log = session.source.log()
        following = replace(following, position=asdict(log.end()), retention_seconds=log.retention_seconds)
    return {name: value for name, value in asdict(following).items() if name != "is_used"}


def _open_pass(session: Session, collection: Collection, head: Head, start: dict[str, Any]) -> Head:
    assert session.lease is not None
    store, source, repair = session.store(collection), session.source.origin(collection.root), session.options.repair
    unchanged = (head.fingerprint, head.source) == (collection.fingerprint, source)
    is_same = unchanged or (head.fingerprint, head.source) == (UNKNOWN_FINGERPRINT, source)
    resuming = unchanged and head.repairing >= repair and head.adopting >= session.options.adopt
    if resuming and head.state is PassState.FAILED:
        done = [record for record in store.ledger.records() if record.pass_number == head.pass_number]
        resuming = len(done) > _RESTART_UP_TO_CHUNKS and not (head.distrusted or repair)
        for record in filter(_had_trouble, done) if resuming else ():
            store.ledger.save(replace(record, state="planned"))
    is_first, is_new = (
        head.state is PassState.NEW,
        not resuming or head.state is PassState.DONE or bool(session.options.because and head.result),
    )
    if is_new:
        head = replace(
            head, pass_number=head.pass_number + 1, started_at=datetime.now(UTC), repairing=repair, carried_over=0
        )
    elif head.holder != session.lease.holder.token:
        done = [record for record in store.ledger.records() if record.is_done(head.pass_number, session.options.verify)]
        head = replace(head, carried_over=len(done))
    if is_new and not is_first:
        DeleteGuard(store, collection, head, allow_deletes=False).note_growth_before_pass()
    indexes = drop_unwanted(store, collection, head.indexes)
    if collection.shard:
        store.sharding.shard(collection.shard)
        indexes.discard(collection.shard.index_name)  # It is the cluster's now, and can no longer be dropped.
    if head.verification and not (head.has_failed_verification or session.options.by_sync):
        store.ledger.forget_verification(head)  # It was of an earlier load.
        head = replace(head, verification=None)
    head = replace(
        head.becoming(PassState.RUNNING),
        source=source,
        fingerprint=collection.fingerprint,
        redefined=head.redefined or not (is_first or is_same),
        earlier_source=head.source if head.source != source else head.earlier_source if head.redefined else None,
        adopting=session.options.adopt or head.is_adopting,
        uses=describe_uses(collection),
        indexes=sorted(indexes),
        shard_key=list(collection.shard.fields if collection.shard else ()),
        holder=session.lease.holder.token,
        error=None,
        result=None,
        outdated=False,
        distrusted=False,
    )
    store.ledger.save_head(head, Tally() if is_first else None, is_first, **(start if is_new else {"error": None}))
    return head


def _had_trouble(record: ChunkRecord) -> bool:
    return bool(
        record.problem_count
        or record.stale
        or record.has_loose_ends
        or record.updated
        or any(label.startswith(SET_ASIDE) for _, label, _ in record.counts)
    )


def current_heads(session: Session, collections: Sequence[Collection]) -> list[Head]:
    """For work that was planned earlier: the plan must still be for these collections and their documents."""
    return list(map(_current, collections, bound_heads(session, collections, is_planned=True)))


def _current(collection: Collection, head: Head | None) -> Head:
    if head is None:
        raise RefusedError(
            f'The collection "{collection.name}" was dropped or replaced during the run. Start the run again.'
        )
    if head.fingerprint != collection.fingerprint:
        raise RefusedError(
            f'The mapping or the tables of "{collection.name}" changed during the run. Start the run again.'
        )
    return head
