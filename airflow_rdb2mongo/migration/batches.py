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
        chunks = [_Step(phase, item, session, staging).run() for item in chunks]
    if phase == "verify":
        staging.remove([name for item in chunks for name in item["files"]])
        chunks = [{**item, "files": []} for item in chunks]
    return {**batch, "chunks": chunks}


class _Step:
    def __init__(self, phase: str, item: dict[str, Any], session: Session, staging: Staging) -> None:
        assert session.lease is not None
        self._phase, self._item, self._session, self._staging = phase, dict(item), session, staging
        self._collection = session.collection(item["collection"])
        self._store, self._head = session.store(self._collection), ownership.current_head(session, self._collection)
        self._span = Span.from_json(item)
        if item["epoch"] != session.lease.epoch:
            # Another run has been here since. What was staged is out of date, and the chunk may have been cut.
            self._span = self._span_now()
            self._item |= {**self._span.to_json(), "epoch": session.lease.epoch, "files": []}

    def run(self) -> dict[str, Any]:
        chunk = self._staged() or self._from_the_source()
        if self._phase in TRANSFORMS:
            self._stage(TRANSFORMS[self._phase](chunk))
        elif self._phase != "extract":
            record = (load if self._phase == "load" else verify)(
                chunk, self._store, self._head, self._session.options.repair
            )
            self._item |= {name: getattr(record, name) for name in ("documents", "inserted", "updated")}
        return self._item

    def _staged(self) -> Chunk | None:
        data = self._staging.read(self._item["files"])
        if not data:
            return None
        chunk = Chunk(self._collection, self._span, data)
        # A task that was cleared or given up for dead must not put an earlier reading over a later one.
        return chunk if chunk.reading >= self._store.ledger.record(self._span.number).reading else None

    def _from_the_source(self) -> Chunk:
        """Everything that comes before this phase."""
        chunk = extract(self._session.source, self._collection, self._span)
        for name, transform in TRANSFORMS.items():
            if self._phase in ("extract", name):
                break
            chunk = chunk.plus(transform(chunk))
        self._item |= {"files": [], "rows": chunk.size(chunk.top)}
        self._stage(chunk.data)
        return chunk

    def _stage(self, data: Bundle) -> None:
        if data:  # A phase that changes nothing passes the files on.
            self._item["files"] = [
                *self._item["files"],
                self._staging.write(f"{self._span.number}-{self._phase}", data),
            ]

    def _span_now(self) -> Span:
        for use in self._collection.lineage(self._span.path)[-1:]:
            for _, span in recorded_spans(self._collection, use, self._store.ledger.records()):
                if span.number == self._span.number:
                    return span
        raise RefusedError(f'Chunk {self._span.number} of "{self._collection.name}" no longer exists. Start a new run.')
