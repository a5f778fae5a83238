"""What only the whole pass can decide: which documents moved between chunks, which are gone, which ids are taken."""

from collections.abc import Container, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.pieces import BYTES, mask
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.migration import deletes
from airflow_rdb2mongo.migration.lookups import still_built
from airflow_rdb2mongo.migration.pace import Pace
from airflow_rdb2mongo.migration.pipeline import build, deliver
from airflow_rdb2mongo.migration.plan import recorded_spans
from airflow_rdb2mongo.migration.session import Session
from airflow_rdb2mongo.phases.differences import changed_orphan
from airflow_rdb2mongo.phases.load import settle
from airflow_rdb2mongo.report.model import MAX_LISTED, Problem
from airflow_rdb2mongo.target import raw
from airflow_rdb2mongo.target.entries import Entries
from airflow_rdb2mongo.target.ledger import ChunkRecord, Head

# Ids are looked for in the whole ledger this many at a time.
_IDS_A_SCAN = 1_000_000
_ADOPTION_ROUNDS = 3

_REPEATED = 'two rows have this _id. Name columns that are unique in id="...", or use id="objectid".'
_FOREIGN = "a document that this migration did not write has this _id. It was left alone; the row was not migrated."


class Reconciler:
    def __init__(
        self,
        session: Session,
        collection: Collection,
        head: Head,
        records: list[ChunkRecord],
        only: Container[int] | None = None,
    ) -> None:
        """With `only`, it looks at no other chunks: none of them may have taken or lost a row of these."""
        self._session, self._collection, self._head = session, collection, head
        self._store = session.store(collection)
        self._pace = Pace(replace(session, options=replace(session.options, until=None)), lambda message: None)
        self._records = {record.number: record for record in records if only is None or record.number in only}
        spans = (span for _, span in recorded_spans(collection, collection.root, records))
        self._spans = {span.number: span for span in spans if span.number in self._records}
        self.deleted = 0
        self.problems: list[Problem] = []
        self.problem_count = 0

    def run(self, may_delete: bool) -> None:
        self._retire()
        for _ in range(_ADOPTION_ROUNDS):  # A chunk that is read again may hold rows that have moved in since.
            if not self._adopt():
                break
        self._forget_moved()
        self._spare_moved()
        if self._delete() if may_delete else not self.gone():
            self._unblock()
            self._report_blocked()

    @property
    def records(self) -> list[ChunkRecord]:
        return list(self._records.values())

    def gone(self) -> int:
        return sum(record.gone for record in self._records.values())

    def _retire(self) -> None:
        """The documents of chunks cut on another key are gone, until a current chunk claims them."""
        scopes = {use["scope"] for use in self._head.uses}
        for record in [record for record in self._records.values() if record.scope not in scopes]:
            entries = settle(self._store.documents, self._entries(record))
            if len(entries):
                self._save(replace(record, blocked=0), entries.flagged(gone=True))
            else:
                self._store.ledger.remove(self._records.pop(record.number).number)

    def _adopt(self) -> bool:
        """A row that moved finds its `_id` taken by its own document, which the chunk that it left still holds."""
        adopted = False
        for group, ids in self._in_groups("blocked"):
            for record in self._holding(ids, gone=False):  # read before the row left, or a true duplicate
                self._rebuild(record)
            offered = [self._entries(record) for record in self._holding(ids, gone=True)]
            for member in group:
                record, wanted = self._records[member.number], self._store.blocked(member)["blocked", "id"]
                entries = known = self._entries(record)
                for other in offered:
                    entries += other.filter(mask(other.gone) & other.among(wanted) & ~other.among(entries.id))
                if len(entries) > len(known):
                    self._rebuild(self._save(record, entries))
                    adopted = True
        return adopted

    def _forget_moved(self) -> None:
        for group, ids in self._in_groups("gone"):
            live = [
                entries.id.filter(entries.among(ids) & ~mask(entries.gone))
                for entries in map(self._entries, self._roots())
            ]
            moved = pa.concat_arrays([pa.array([], BYTES), *live])
            for record in group if len(moved) else ():
                entries = self._entries(record)
                self._save(record, entries.filter(~(mask(entries.gone) & entries.among(moved))))

    def _spare_moved(self) -> None:
        """A row that moved into a chunk after that was read is in none. Its document stays, for the next pass."""
        for record in [record for record in self._roots() if record.gone]:
            entries = self._entries(record)
            self._pace.take_turn()
            alive = still_built(self._session.source, self._collection, entries.id.filter(entries.gone))
            if (moved := entries.among(alive) & mask(entries.gone)).any():
                self._save(
                    replace(record, documents=record.documents + int(moved.sum())), entries.where(moved, gone=False)
                )

    def _delete(self) -> bool:
        total = self.gone() + sum(record.documents for record in self._roots())
        gone = self.gone() - self._retyped()
        # With existing="keep", a changed mapping may really be a second one that is meant to load beside the first.
        doubtful = gone and self._collection.keep_existing and self._head.redefined
        if (doubtful or deletes.are_too_many(gone, total)) and not self._session.options.allow_deletes:
            self._report(Problem("deletes", deletes.refusal(gone, total)))
            return False
        for record in [record for record in self._records.values() if record.gone]:
            entries = self._entries(record)
            leaving = entries.filter(mask(entries.gone))
            stored = pa.array(self._store.documents.digests(leaving.id), raw.DIGEST)
            held = mask(pc.not_equal(stored, leaving.digest)) & (not self._session.options.repair)
            for key in leaving.id.filter(held).to_pylist():
                self._report(changed_orphan(key))
            deleting = mask(stored.is_valid()) & ~held
            self._store.documents.delete(leaving.id.filter(deleting))
            self.deleted += int(deleting.sum())
            self._save(record, entries.filter(~mask(entries.gone)) + leaving.filter(held))
        self._retire()
        return True

    def _retyped(self) -> int:
        """Documents that come straight back: after INT becomes BIGINT, the old `_id` blocks the new, equal one."""
        count = 0
        for _, ids in self._in_groups("blocked") if self.gone() else ():
            holders = pa.array([raw.id_of(document) for document in self._store.documents.read(ids)], BYTES)
            for entries in (self._entries(record) for record in self._records.values() if record.gone):
                count += int((entries.among(holders) & mask(entries.gone)).sum())
        return count

    def _unblock(self) -> None:
        """The value that stood in a write's way may have been deleted or changed since."""
        for record in [record for record in self._roots() if record.blocked]:
            self._rebuild(record)
        stuck = [record for record in self._roots() if record.blocked]
        clashing = {
            fields for record in stuck for fields in self._store.blocked(record)["blocked", "index"].to_pylist()
        }
        # Two rows that swap values block each other for good, so our own index makes way and is built again.
        for index in self._collection.indexes:
            fields = ", ".join(name for name, _ in index.keys)
            if index.unique and index.name in self._head.indexes and fields in clashing:
                with self._store.guard():
                    self._store.indexes.drop(index.name)
        for record in stuck if clashing - {"_id"} else ():
            self._rebuild(record)

    def _report_blocked(self) -> None:
        for group, ids in self._in_groups("blocked"):
            ours = {
                key
                for entries in map(self._entries, self._roots())
                for key in entries.id.filter(entries.among(ids)).to_pylist()
            }
            for record in group:
                blocked = self._store.blocked(record)
                for key, index in zip(*(blocked["blocked", name].to_pylist() for name in ("id", "index")), strict=True):
                    if index != "_id":
                        message = (
                            f"another document has its {index}, under a unique index that the mapping did not build."
                        )
                        self._report(Problem("duplicate", message, raw.show(key), index))
                    else:
                        self._report(
                            Problem(
                                *(("duplicate", _REPEATED) if key in ours else ("foreign", _FOREIGN)), raw.show(key)
                            )
                        )

    def _report(self, problem: Problem) -> None:
        self.problems += [problem][: MAX_LISTED - len(self.problems)]
        self.problem_count += 1

    def _roots(self) -> list[ChunkRecord]:
        return [self._records[number] for number in self._spans]

    def _entries(self, record: ChunkRecord) -> Entries:
        return self._store.entries(record, self._head)

    def _holding(self, ids: pa.Array, gone: bool) -> list[ChunkRecord]:
        candidates = [record for record in self._records.values() if record.gone] if gone else self._roots()
        return [
            record
            for record in candidates
            if ((entries := self._entries(record)).among(ids) & (mask(entries.gone) == gone)).any()
        ]

    def _in_groups(self, what: str) -> Iterator[tuple[list[ChunkRecord], pa.Array]]:
        """The chunks that have "blocked" or "gone" ids, a bounded number of ids at a time."""
        group: list[ChunkRecord] = []
        ids: list[pa.Array] = []
        for number in [record.number for record in self._records.values() if getattr(record, what)]:
            group.append(record := self._records[number])
            if what == "gone":
                entries = self._entries(record)
                ids.append(entries.id.filter(entries.gone))
            else:
                ids.append(self._store.blocked(record)["blocked", "id"])
            if sum(map(len, ids)) >= _IDS_A_SCAN:
                yield group, pa.concat_arrays(ids)
                group, ids = [], []
        if group:
            yield group, pa.concat_arrays(ids)

    def _save(self, record: ChunkRecord, entries: Entries) -> ChunkRecord:
        self._records[record.number] = self._store.save_entries(replace(record, gone=entries.gone.true_count), entries)
        return self._records[record.number]

    def _rebuild(self, record: ChunkRecord) -> None:
        self._pace.take_turn()
        chunk = build(self._session.source, self._collection, self._spans[record.number])
        self._pace.charge(chunk)
        self._records[record.number] = deliver(chunk, self._store, self._head, self._session.options)
