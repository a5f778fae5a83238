"""The `verify` command: rebuild from the source as it is now and compare by md5. It writes to no collection."""

from dataclasses import asdict
from datetime import UTC, datetime

import pyarrow as pa

from airflow_rdb2mongo.columns.pieces import mask
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.migration.ownership import bound_head
from airflow_rdb2mongo.migration.pipeline import transform
from airflow_rdb2mongo.migration.plan import ranges, read, read_all, recorded_spans, rows_per_chunk
from airflow_rdb2mongo.migration.progress import Progress
from airflow_rdb2mongo.migration.session import Session
from airflow_rdb2mongo.phases import nest
from airflow_rdb2mongo.phases.chunk import Span
from airflow_rdb2mongo.phases.differences import Built, describe, differing
from airflow_rdb2mongo.phases.load import settle
from airflow_rdb2mongo.phases.scan import Scan, is_scanned
from airflow_rdb2mongo.report.model import MAX_LISTED, CollectionResult, Problem, Result
from airflow_rdb2mongo.target import raw
from airflow_rdb2mongo.target.connection import best_effort
from airflow_rdb2mongo.target.entries import Entries
from airflow_rdb2mongo.target.lease import LeaseHeldError, active_holder
from airflow_rdb2mongo.target.ledger import ChunkRecord, Head, current_epoch


def compare(session: Session, progress: Progress | None = None) -> Result:
    progress = progress or Progress()
    comparisons = [_Comparison(session, collection) for collection in session.collections]
    progress.begin(session.collections)
    return Result("verification", [comparison.run(progress) for comparison in comparisons])


class _Comparison:
    def __init__(self, session: Session, collection: Collection) -> None:
        if holder := active_holder(session.db, collection.name):
            raise LeaseHeldError(f'A run is writing to "{collection.name}": {holder}. Verify once it has ended.')
        self._session, self._collection, self._store = session, collection, session.store(collection)
        self._epoch = current_epoch(session.db)
        self._head: Head | None = bound_head(
            self._store, session.source.origin(collection.root), collection.keep_existing
        )
        self._problems: list[Problem] = []
        self._problem_count = self._documents = self._present = 0
        # Ids that a chunk's entries have and its rows do not give, and stored ids of which the reverse is true.
        self._left: set[bytes] = set()
        self._arrived: list[bytes] = []
        # Those of the second kind that are already reported as different.
        self._claimed: list[bytes] = []

    def run(self, progress: Progress) -> CollectionResult:
        started, collection, root, source = (
            datetime.now(UTC),
            self._collection,
            self._collection.root,
            self._session.source,
        )
        records = self._store.ledger.records() if self._head else []
        rows = self._session.options.chunk_rows or rows_per_chunk(source, collection, root)
        recorded = recorded_spans(collection, root, records)
        scan = Scan(source, collection, [span for _, span in recorded])
        for record, whole in recorded or [
            (ChunkRecord(0, root.scope), Span(collection.name, root.path, 0, None, None))
        ]:
            entries = self._entries(record)
            if recorded and is_scanned(root):
                chunks = read(source, collection, whole, scan=scan)
            else:
                chunks = read_all(source, collection, ranges(source, root, whole, rows + rows // 2))
            for chunk in map(transform, chunks):
                self._note(problems := nest.problems(chunk), len(problems))
                entries = self._compare(Built.of(chunk), entries)
                progress.did(chunk)
            self._left.update(entries.id.to_pylist())
        for record in records:
            if record.scope != root.scope:
                self._left.update(self._entries(record).id.to_pylist())
        self._settle_moves()
        result = CollectionResult(
            collection.name,
            "failed" if self._problem_count else "done",
            self._documents,
            verified=not self._problem_count,
            foreign=self._store.documents.count_besides(self._present),
            started_at=started.isoformat(timespec="seconds"),
            finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
            problems=self._problems,
            problem_count=self._problem_count,
        )
        with best_effort():  # A user who may only read can verify too.
            self._store.ledger.note_verification(asdict(result), 0 if self._problem_count else self._epoch)
        return result

    def _entries(self, record: ChunkRecord) -> Entries:
        return (
            settle(self._store.documents, self._store.entries(record, self._head))
            if self._head
            else Entries.from_bundle({})
        )

    def _compare(self, built: Built, entries: Entries) -> Entries:
        """Gives the entries that these documents do not account for."""
        documents = self._store.documents
        wrong = differing(documents, built, mask(built.ids.is_valid()))
        self._note(describe(documents, built, wrong) if len(self._problems) < MAX_LISTED else [], int(wrong.sum()))
        present = ~wrong
        present[wrong] = [digest is not None for digest in documents.digests(built.ids.filter(wrong))]
        self._documents += len(built)
        self._present += int(present.sum())
        unlisted = present & mask(entries.matching(built.ids).digest.is_null())
        self._arrived += built.ids.filter(unlisted & ~wrong).to_pylist()
        self._claimed += built.ids.filter(unlisted & wrong).to_pylist()
        return entries.filter(~entries.among(built.ids))

    def _settle_moves(self) -> None:
        for key in self._arrived:
            if key not in self._left:
                message = "the document is not this row's: someone else wrote it, or two rows have this _id."
                self._note([Problem("foreign", message, raw.show(key))], 1)
        leftover = pa.array(sorted(self._left.difference(self._arrived, self._claimed)), pa.large_binary())
        for key, digest in zip(leftover.to_pylist(), self._store.documents.digests(leftover), strict=True):
            if digest is not None:
                self._present += 1
                self._note([Problem("extra", "the document no longer has a source row.", raw.show(key))], 1)

    def _note(self, problems: list[Problem], count: int) -> None:
        self._problems = (self._problems + problems)[:MAX_LISTED]
        self._problem_count += count
