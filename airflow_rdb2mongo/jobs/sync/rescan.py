"""Where sync reads whole chunks: all of a collection, some chunks of it, or one that has grown too large."""

from dataclasses import replace

from airflow_rdb2mongo.engine import chunking
from airflow_rdb2mongo.engine.door import Door
from airflow_rdb2mongo.engine.finish import finish
from airflow_rdb2mongo.engine.passes import open_passes
from airflow_rdb2mongo.engine.pipeline import build
from airflow_rdb2mongo.engine.progress import Progress
from airflow_rdb2mongo.engine.reader import Reader
from airflow_rdb2mongo.engine.reconciler.moves import follow_moves
from airflow_rdb2mongo.engine.reconciler.rereading import Chunks
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.engine.summary import is_complete
from airflow_rdb2mongo.engine.throttle import Throttle
from airflow_rdb2mongo.engine.workers import migrate
from airflow_rdb2mongo.jobs.run.pauses import end_paused
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.states import CollectionState, PassState
from airflow_rdb2mongo.results import CollectionResult

# Up to this many rows in all its tables, reading a collection again takes a moment, so its account is kept exact.
SMALL_ROWS = 20_000


def is_small(state: CollectionState) -> bool:
    return sum(account["source_rows"] for account in (state.result or {}).get("accounts", ())) <= SMALL_ROWS


def rescan_whole(session: Session, reasons: dict[str, str], progress: Progress) -> list[CollectionResult] | None:
    """A pass like a run's, or the rest of one, for each collection that has a reason. None where it had to stop.

    They are finished together, which tells a row that has gone to another part from one that was deleted.
    """
    until = min(filter(None, [session.options.until, session.options.whole_until]), default=None)
    collections = list(map(session.collection, reasons))
    for collection in collections:
        options = replace(session.options, because=reasons[collection.name], until=until)
        own = replace(session, collections=[collection], options=options)
        if own.is_late:
            return None
        if not migrate(own, open_passes(own), progress):
            end_paused(own)
            return None
    return finish(replace(own, collections=collections)).collections


def read_again(
    session: Session, collection: Collection, state: CollectionState, numbers: set[int], progress: Progress
) -> CollectionResult | None:
    """Some chunks of a finished pass, with any that an earlier try left undone. Its writes are counted from zero."""
    session, ledger = replace(session, collections=[collection]), session.store(collection).ledger
    records = ledger.records()
    ledger.amend([replace(record, state="planned") for record in records if record.number in numbers])
    if not migrate(session, [state], progress):
        return None
    [result] = finish(session).collections
    inserted, updated = (sum(getattr(record, name) for record in records) for name in ("inserted", "updated"))
    return replace(result, inserted=result.inserted - inserted, updated=result.updated - updated)


def has_chunks_left(state: CollectionState, records: list[ChunkRecord]) -> bool:
    """An earlier sync stopped while it read chunks again."""
    has_trouble = any(record.has_loose_ends or record.problem_count for record in records)
    return (state.status is PassState.DONE and has_trouble) or not is_complete(state, records, verifying=False)


def cut_overgrown(
    session: Session, collection: Collection, state: CollectionState, number: int, throttle: Throttle
) -> None:
    """Inserts mostly land in the last chunk. Its entries go to the new chunks; the rest is the reconciler's."""
    door, validator = Door(session, collection, state), session.validators.get(collection.name)
    ledger = door.store.ledger
    ledger.amend([replace(ledger.record(number), state="planned")])
    session.source.small_tables.expect([collection.root.table])  # It may have been small when it was last counted.
    numbers = set()
    for span in chunking.unfinished(session, collection, state, *chunking.planned_records(session, [collection])):
        for chunk in Reader(session, collection, throttle).read(span):
            numbers.add(door.deliver(build(chunk, validator)).number)
        if throttle.ran_out:
            return
    follow_moves(Chunks(session, collection, state, ledger.records(), only=numbers))
