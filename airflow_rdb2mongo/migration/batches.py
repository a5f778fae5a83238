"""The phases as separate tasks: each takes a batch of chunks from staging and hands it on.

A batch is plain JSON, for XCom: the run's options, and for each chunk its offsets, lease epoch, files and counts.
"""

from dataclasses import asdict
from typing import Any, TypeAlias

from airflow_rdb2mongo.columns.bundle import Bundle
from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.migration import ownership
from airflow_rdb2mongo.migration.pipeline import TRANSFORMS
from airflow_rdb2mongo.migration.plan import recorded_spans, unfinished
from airflow_rdb2mongo.migration.rejects import RejectWatch
from airflow_rdb2mongo.migration.session import Session
from airflow_rdb2mongo.phases.chunk import Chunk, Span
from airflow_rdb2mongo.phases.extract import extract
from airflow_rdb2mongo.phases.load import load
from airflow_rdb2mongo.phases.verify import verify
from airflow_rdb2mongo.staging import Staging

Batch: TypeAlias = dict[str, Any]

# Airflow's default limit on the length of a mapped task.
_MAX_BATCHES = 1024


def plan_batches(session: Session, chunks_per_batch: int) -> list[Batch]:
    """Never none, as Airflow skips an empty mapped group and what follows it."""
    assert session.lease is not None
    heads = [ownership.open_pass(session, collection) for collection in session.collections]
    chunks = [
        {**span.to_json(), "epoch": session.lease.epoch, "files": []}
        for collection, head in zip(session.collections, heads, strict=True)
        for span in unfinished(session, collection, head)
    ]
    size = max(chunks_per_batch, -(-len(chunks) // _MAX_BATCHES))
    return [
        {"options": asdict(session.options), "chunks": chunks[start : start + size]}
        for start in range(0, len(chunks) or 1, size)
    ]


def run_phase(phase: str, batch: Batch, session: Session, staging: Staging) -> Batch:
    chunks = batch["chunks"]
    if phase != "verify" or session.options.verify:
        steps = {name: _Phase(phase, session, name, staging) for name in {item["collection"] for item in chunks}}
        chunks = [steps[item["collection"]].run(item) for item in chunks]
    if phase == "verify":
        staging.remove([name for item in chunks for name in item["files"]])
        chunks = [{**item, "files": []} for item in chunks]
    return {**batch, "chunks": chunks}


class _Phase:
    """One phase, for the chunks of one collection."""

    def __init__(self, name: str, session: Session, collection: str, staging: Staging) -> None:
        assert session.lease is not None
        self._name, self._session, self._staging, self._epoch = name, session, staging, session.lease.epoch
        self._collection = session.collection(collection)
        self._store, self._head = session.store(self._collection), ownership.current_head(session, self._collection)
        self._watch = RejectWatch(session, self._collection, self._head)

    def run(self, item: dict[str, Any]) -> dict[str, Any]:
        if item["epoch"] != self._epoch:
            # Another run has been here since. What was staged is out of date, and the chunk may have been cut.
            item = {**self._span_now(Span.from_json(item)).to_json(), "epoch": self._epoch, "files": []}
        span = Span.from_json(item)
        if (chunk := self._staged(span, item["files"])) is None:
            chunk = self._from_the_source(span)
            item = item | {"files": self._stage(span, chunk.data), "rows": chunk.size(chunk.top)}
        if self._name in TRANSFORMS:
            return item | {"files": item["files"] + self._stage(span, TRANSFORMS[self._name](chunk))}
        if self._name == "extract":
            return item
        self._watch.admit(chunk)
        record = (load if self._name == "load" else verify)(
            chunk, self._store, self._head, self._session.options.repair
        )
        return item | {name: getattr(record, name) for name in ("documents", "inserted", "updated")}

    def _staged(self, span: Span, files: list[str]) -> Chunk | None:
        if not (data := self._staging.read(files)):
            return None
        chunk = Chunk(self._collection, span, data)
        # A task that was cleared or given up for dead must not put an earlier reading over a later one.
        return chunk if chunk.reading >= self._store.ledger.record(span.number).reading else None

    def _from_the_source(self, span: Span) -> Chunk:
        """Everything that comes before this phase."""
        chunk = extract(self._session.source, self._collection, span)
        for name, transform in TRANSFORMS.items():
            if self._name in ("extract", name):
                break
            chunk = chunk.plus(transform(chunk))
        return chunk

    def _stage(self, span: Span, data: Bundle) -> list[str]:
        """A phase that changes nothing adds no file."""
        return [self._staging.write(f"{span.number}-{self._name}", data)] if data else []

    def _span_now(self, planned: Span) -> Span:
        for use in self._collection.lineage(planned.path)[-1:]:
            for _, span in recorded_spans(self._collection, use, self._store.ledger.records()):
                if span.number == planned.number:
                    return span
        raise RefusedError(f'Chunk {planned.number} of "{planned.collection}" no longer exists. Start a new run.')
