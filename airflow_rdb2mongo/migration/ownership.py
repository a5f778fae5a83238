"""Whose collection it is, and which pass over the source a run belongs to."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from airflow_rdb2mongo.errors import Rdb2MongoError, RefusedError, TransientError
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.migration.accounts import describe_uses
from airflow_rdb2mongo.migration.session import Session
from airflow_rdb2mongo.phases.clean import SET_ASIDE
from airflow_rdb2mongo.sources.changes import NoLogError
from airflow_rdb2mongo.target.connection import best_effort, translated_errors
from airflow_rdb2mongo.target.following import Following
from airflow_rdb2mongo.target.lease import Holder, Lease, holds
from airflow_rdb2mongo.target.ledger import ChunkRecord, Head
from airflow_rdb2mongo.target.store import Store

# After a failure people mend the source, anywhere in it. Up to this many chunks, reading it all again is cheap.
_RESTART_UP_TO_CHUNKS = 100


def bound_head(
    store: Store, source: dict[str, str] | None, keep_existing: bool, new_source: bool = False
) -> Head | None:
    """The collection's head, or None where it is free to start. It refuses one that is not ours, and only reads."""
    head, uuid = store.ledger.head(), store.documents.uuid()
    if head is None or head.uuid != uuid:
        if uuid is not None and not keep_existing and not store.documents.is_empty():
            raise RefusedError(
                f'The collection "{store.name}" holds documents, and this migration did not start it. Nothing was '
                'written. Give the <collection> another name="...", or existing="keep" to load beside them.'
            )
        return None
    if source is not None and head.source != source and not new_source:
        was, now = (f"{side['database']}.{side['table']} on {side['server']}" for side in (head.source, source))
        raise RefusedError(
            f'"{store.name}" was migrated from {was}, not from {now}. If this is its source now, add --new-source.'
        )
    return head


def head_of(session: Session, collection: Collection) -> Head | None:
    origin = session.source.origin(collection.root)
    return bound_head(session.store(collection), origin, collection.keep_existing, session.options.new_source)


@contextmanager
def writing(session: Session, holder: Holder) -> Iterator[Session]:
    """Take the lease, or join it where `holder` has it already. Leaving does not release it."""
    if not holds(session.db, holder):  # Not even the ledger is written to before this.
        for collection in session.collections:
            head_of(session, collection)
            session.store(collection).sharding.refuse_unless_fit(collection.shard)
    lease = Lease(session.db, session.names, holder)
    session = replace(session, lease=lease)
    try:
        with lease.kept_alive(), translated_errors():
            yield session
    except Rdb2MongoError as error:
        with best_effort():
            for store in () if isinstance(error, TransientError) else map(session.store, session.collections):
                if (head := store.ledger.head()) and head.state == "running":
                    store.ledger.save_head(replace(head, state="failed", error=str(error)))
        raise


def open_passes(session: Session) -> list[Head]:
    """For each collection, go on with an unfinished pass over the source, or start the next."""
    start = _start_of_log(session)
    return [_open_pass(session, collection, start) for collection in session.collections]


def _start_of_log(session: Session) -> dict[str, Any]:
    """Taken before any chunk is read, so that a later sync misses nothing."""
    now = time.time()
    following = Following(synced_to=now, changed_at=now, comparing=session.options.because)
    # A load needs no grant on the log, unless it is to be followed.
    with suppress(NoLogError, *([] if session.mapping.sync_every else [Rdb2MongoError])):
        log = session.source.log()
        following = replace(following, position=asdict(log.end()), retention_seconds=log.retention_seconds)
    return {name: value for name, value in asdict(following).items() if name != "is_used"}


def _open_pass(session: Session, collection: Collection, start: dict[str, Any]) -> Head:
    assert session.lease is not None
    store, source, repair = session.store(collection), session.source.origin(collection.root), session.options.repair
    head = head_of(session, collection)
    if head is None:  # New, or dropped since: whatever the ledger remembers is of documents that no longer exist.
        store.kept_rows.drop()
        with store.guard():
            if store.ledger.records():
                store.ledger.remove()
            store.documents.create()
        head = Head(store.documents.uuid() or b"", source)
    unchanged = (head.fingerprint, head.source) == (collection.fingerprint, source)
    resuming = unchanged and head.repairing >= repair
    if resuming and head.state == "failed":
        done = [record for record in store.ledger.records() if record.pass_number == head.pass_number]
        resuming = len(done) > _RESTART_UP_TO_CHUNKS
        for record in filter(_had_trouble, done) if resuming else ():
            store.ledger.save(replace(record, state="planned"))
    is_new = not resuming or head.state == "done" or bool(session.options.because and head.result)
    if is_new:
        head = replace(
            head, pass_number=head.pass_number + 1, started_at=datetime.now(UTC), repairing=repair, carried_over=0
        )
    elif head.holder != session.lease.holder.token:
        done = [record for record in store.ledger.records() if record.is_done(head.pass_number, session.options.verify)]
        head = replace(head, carried_over=len(done))
    wanted = {index.name for index in collection.indexes}
    for name in set(head.indexes) - wanted:
        with store.guard():
            store.indexes.drop(name)
    if collection.shard:
        store.sharding.shard(collection.shard)
        wanted.discard(collection.shard.index_name)  # It is the cluster's now, and can no longer be dropped.
    head = replace(
        head,
        source=source,
        fingerprint=collection.fingerprint,
        state="running",
        redefined=head.redefined or (head.state != "new" and not unchanged),
        uses=describe_uses(collection),
        indexes=sorted(wanted.intersection(head.indexes)),
        shard_key=list(collection.shard.fields if collection.shard else ()),
        holder=session.lease.holder.token,
        error=None,
        result=None,
        verification=None,
        outdated=False,
    )
    store.ledger.save_head(head, **(start if is_new else {}))
    return head


def _had_trouble(record: ChunkRecord) -> bool:
    return bool(
        record.problem_count
        or record.stale
        or record.gone
        or record.blocked
        or any(label.startswith(SET_ASIDE) for _, label, _ in record.counts)
    )


def current_head(session: Session, collection: Collection) -> Head:
    """For work that was planned earlier: the plan must still be for this collection and these documents."""
    head = bound_head(session.store(collection), session.source.origin(collection.root), keep_existing=True)
    if head is None:
        raise RefusedError(
            f'The collection "{collection.name}" was dropped or replaced during the run. Start the run again.'
        )
    if head.fingerprint != collection.fingerprint:
        raise RefusedError(
            f'The mapping or the tables of "{collection.name}" changed during the run. Start the run again.'
        )
    return head
