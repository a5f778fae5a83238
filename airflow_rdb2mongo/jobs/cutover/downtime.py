"""How long a cutover's comparison will take, from a sample of it."""

import time
from collections.abc import Container

from airflow_rdb2mongo.chunks.chunk import Span
from airflow_rdb2mongo.chunks.differences import differing
from airflow_rdb2mongo.columns.fragments import mask
from airflow_rdb2mongo.engine.chunking import read, recorded_spans
from airflow_rdb2mongo.engine.pipeline import build
from airflow_rdb2mongo.engine.progress import Progress
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.engine.throttle import Throttle
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.states import CollectionState

# Requests to the ledger that the sample does not make.
_REQUESTS_A_COLLECTION, _REQUESTS_A_CHUNK = 30, 12


def comparison_seconds(session: Session, twice: Container[str], progress: Progress) -> float:
    """For a load that is complete. The collections named in `twice` are read once more, to catch up."""
    throttle, seconds, rows = Throttle(session, progress.say), 0.0, 0.0
    for collection in session.collections:
        own_seconds, own_rows = _of_collection(session, collection, throttle)
        passes = 2 if collection.name in twice else 1
        seconds, rows = seconds + passes * own_seconds, rows + passes * own_rows
    rate = session.ledger.controls.read(session.names).max_rows_per_second
    return round(max(seconds, rows / rate if rate else 0), 1)


def _of_collection(session: Session, collection: Collection, throttle: Throttle) -> tuple[float, float]:
    """Seconds, and rows examined. Each table's fullest chunk stands for the others."""
    store, began = session.store(collection), time.monotonic()
    state = store.state()
    request, records = time.monotonic() - began, store.ledger.records()
    seconds, rows = request * (_REQUESTS_A_COLLECTION + _REQUESTS_A_CHUNK * len(records)), 0.0
    for node in collection.root.walk():
        if spans := recorded_spans(collection, node, records):
            record, span = max(spans, key=lambda pair: _weight(pair[0]))
            throttle.take_turn()
            took, examined = _sample(session, collection, state, record, span, throttle)
            scale = sum(_weight(each) for each, _ in spans) / _weight(record)
            seconds, rows = seconds + scale * took, rows + scale * examined
    return seconds, rows


def _weight(record: ChunkRecord) -> int:
    return 1 + sum(rows for _, _, rows in record.counts)


def _sample(
    session: Session,
    collection: Collection,
    state: CollectionState,
    record: ChunkRecord,
    span: Span,
    throttle: Throttle,
) -> tuple[float, int]:
    store, began, examined = session.store(collection), time.monotonic(), 0
    store.entries(record, state)
    for chunk in read(session.source, collection, span):
        throttle.charge(chunk)
        built = build(chunk, session.validators.get(collection.name)).nested.built
        differing(store.documents, built, mask(built.ids.is_valid()))
        examined += chunk.rows_examined
    return time.monotonic() - began, examined
