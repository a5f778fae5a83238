"""Make the documents of some root rows right, through the ordinary pipeline."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.chunk import Chunk, Span
from airflow_rdb2mongo.chunks.differences import changed_orphan, with_problems
from airflow_rdb2mongo.chunks.outputs import RowOutcome
from airflow_rdb2mongo.chunks.row_keys import row_identities
from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.columns.fragments import BYTES, mask
from airflow_rdb2mongo.engine.door import Door, release
from airflow_rdb2mongo.engine.pipeline import build, extract_rows
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.engine.throttle import Throttle
from airflow_rdb2mongo.errors import GuardError
from airflow_rdb2mongo.jobs.sync import orphans
from airflow_rdb2mongo.jobs.sync.change_feed import ChangeFeed
from airflow_rdb2mongo.jobs.sync.changed_documents import ChangedDocuments, ChangedPage
from airflow_rdb2mongo.jobs.sync.changed_rows import VALUES_A_QUERY, ChangedRows, select_roots
from airflow_rdb2mongo.jobs.sync.chunk_locator import ChunkLocator
from airflow_rdb2mongo.jobs.sync.entry_cache import EntryCache
from airflow_rdb2mongo.jobs.sync.finder import DocumentFinder
from airflow_rdb2mongo.jobs.sync.parts import moved_ids
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.layout.moves import can_change_part
from airflow_rdb2mongo.ledger.audit import FROM_SYNC
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.results import PROBLEM
from airflow_rdb2mongo.ledger.states import Rows
from airflow_rdb2mongo.phases.extract import TooHeavy
from airflow_rdb2mongo.phases.load import unlist
from airflow_rdb2mongo.results import MAX_LISTED, Problem


@dataclass
class _Left:
    """The documents that were not written, and how the clashing and withheld ones would change the embedded rows."""

    gone: ChangedDocuments = field(default_factory=dict)
    clashing: ChangedDocuments = field(default_factory=dict)
    withheld: ChangedDocuments = field(default_factory=dict)
    unwritten: Counter[str] = field(default_factory=Counter)


class Stopped(Exception):
    """The time is up, or the lease is wanted."""


class Rebuilder:
    """It writes what can be written by key. A clash, or any other trouble, it leaves to the reconciler."""

    def __init__(
        self, session: Session, collection: Collection, feed: ChangeFeed, throttle: Throttle, done: Counter[str]
    ) -> None:
        """It adds the documents that it has inserted, updated and deleted to `done`."""
        self._session, self._collection, self._feed = session, collection, feed
        self._throttle, self._done = throttle, done
        self._store = session.store(collection)
        self.cache = EntryCache(self._store)
        self._door = Door(session, collection, self.cache.state)
        self._locator = ChunkLocator(collection.root, list(self.cache.records.values()), feed.log.keys)
        self._may_have_set_aside = self._store.audit_rows.has_set_aside()
        self.has_left_trouble = False

    def apply(self, changes: ChangedRows, beside: Container[str] = ()) -> None:
        """`beside` names the collections that have changed in the same round."""
        if not self._throttle.take_turn():
            raise Stopped
        collection, keys = self._collection, self._feed.log.keys
        addresses, current = changes.roots(keys)
        if changes.gap:
            return
        self._door.deletes.note_growth()
        self._outdate_orphan_scans(set(changes.addresses))
        if self._may_have_set_aside:
            orphans.unlist_deleted(collection, changes, keys, self._store)
        self._list_orphans(changes)
        if changes.may_have_lost_orphans(keys):
            problem = Problem("error", "a foreign key may have deleted orphans, which are to be looked for.")
            self._leave(
                {each.number: [problem] for each in self.cache.records.values() if each.documents or each.patched}
            )
        finder = DocumentFinder(self._session.source, collection, self._feed, self.cache, self._locator)
        left = self._rebuild(finder.of(changes, addresses, current))
        if gone := finder.really_gone(left.gone):
            self._remove(self._without_moved(gone, beside), left.unwritten)
        elif left.withheld:
            self._remove({}, left.unwritten)
        if left.withheld or (gone and left.clashing):
            left = self._rebuild(left.withheld | left.clashing)
            left.clashing |= left.withheld | left.gone
        message = "the document could not be written: another has its _id, or its value of a unique index."
        self._trouble(left.clashing, lambda key: Problem("duplicate", message, bson_bytes.show(key)))
        self._door.deletes.note_growth()

    def _outdate_orphan_scans(self, paths: set[str]) -> None:
        scopes = {node.scope for node in self._collection.scanned_again(paths)}
        self.cache.mark_stale(number for number, record in self.cache.records.items() if record.scope in scopes)

    def _list_orphans(self, changes: ChangedRows) -> None:
        for node, chunk in orphans.orphans(self._session.source, self._collection, changes, self._feed.log.keys):
            self._may_have_set_aside = True
            if chunk:
                orphans.unlist_held(chunk, self._store)
                self._door.save_audit_rows(chunk)
            else:
                problem = Problem(
                    "error", f'rows of "{node.table.name}" have lost their parents, and are to be listed.'
                )
                self._leave(
                    {each.number: [problem] for each in self.cache.records.values() if each.scope == node.scope}
                )

    def _rebuild(self, documents: ChangedDocuments) -> _Left:
        self.cache.mark_stale({number for each in documents.values() for number in each.chunks})
        ordered, left, size = sorted(documents, key=lambda key: documents[key].chunks), _Left(), VALUES_A_QUERY
        start = 0
        while some := {key: documents[key] for key in ordered[start : start + size]}:
            if start and not self._throttle.take_turn():
                raise Stopped
            try:
                chunk = self._build(some)
            except TooHeavy as heavy:
                size = max(min(heavy.rows, len(some) // 2), 1)
                continue
            self._deliver(chunk, some, left)
            start += len(some)
        return left

    def _build(self, documents: ChangedDocuments) -> Chunk:
        collection, root = self._collection, self._collection.root
        found = {key: each for key, each in documents.items() if each.is_found}
        only = select_roots(self._feed.log.keys, root, [own for each in found.values() for own in each.addresses])
        span = Span(root.path, root.path, FROM_SYNC, None, None)
        chunk = extract_rows(self._session.source, collection, span, bounded=len(documents) > 1, only=only)
        chunk = build(chunk, self._session.validators.get(collection.name))
        self._throttle.charge(chunk)
        # The source takes other spellings of a key as equal. Those rows have their own events, and their own turn.
        built = chunk.nested.built
        ours = built.filter(mask(pc.is_in(built.ids, pa.array(list(found), BYTES))))
        return replace(chunk, after_nest=replace(chunk.nested, built=ours))

    def _deliver(self, chunk: Chunk, documents: ChangedDocuments, left: _Left) -> None:
        self._unlist_mended(chunk)
        page, built = ChangedPage(self.cache, documents), chunk.nested.built
        record = self._door.deliver(chunk, page)
        self._done.update(inserted=record.inserted, updated=record.updated)
        entries, clashing = page.entries(), set(page.disputes().clashing.to_pylist())
        # One that has a problem is not deleted: it may only have grown too large.
        troubled = self._note_problems(record, documents) if record.problem_count else set()
        left.gone |= {key: documents[key] for key in entries.id.filter(entries.gone).to_pylist() if key not in troubled}
        left.clashing |= {key: documents[key] for key in clashing}
        left.unwritten.update(record.unwritten)
        if record.withheld:
            behind = built.ids.filter(pc.not_equal(entries.matching(built.ids).digest, built.digest)).to_pylist()
            left.withheld |= {key: documents[key] for key in behind if key not in clashing}

    def _note_problems(self, record: ChunkRecord, documents: ChangedDocuments) -> set[bytes]:
        problems = {problem["key"]: PROBLEM.decode(problem) for problem in record.problems}
        by_key = {bson_bytes.show(key): key for key in documents}
        if record.problem_count == len(record.problems) and problems.keys() <= by_key.keys():
            documents = {by_key[shown]: documents[by_key[shown]] for shown in problems}
        self._trouble(documents, lambda key: problems.get(bson_bytes.show(key)) or next(iter(problems.values())))
        return set(documents)

    def _unlist_mended(self, chunk: Chunk) -> None:
        for node in (node for node in self._collection.root.walk() if not node.total):
            row_outcomes = chunk.outcomes(node)
            # Under another parent, a shared row may still be set aside.
            rows = np.flatnonzero(
                row_outcomes == RowOutcome.MIGRATED if node.shared else row_outcomes != RowOutcome.SET_ASIDE
            )
            if self._may_have_set_aside and len(rows):
                unlist(self._store, node.path, row_identities(chunk, node, rows))
        self._may_have_set_aside |= bool(chunk.cleaned.audited)

    def _without_moved(self, gone: ChangedDocuments, beside: Container[str]) -> ChangedDocuments:
        """Delete those whose rows went to another part. Only before a refusal is every other part's table asked."""
        if not can_change_part(self._collection):
            return gone
        page = ChangedPage(self.cache, gone, gone=True)
        is_many = self._door.deletes.would_refuse({key: -rows for key, rows in page.entries().totals().items()})
        others = [each for each in self._session.collections if is_many or each.name in beside]
        if len(moved := moved_ids(self._session.source.sql, self._feed, self._collection, gone, others)):
            self._done["deleted"] += release(self._store, [page], moved, self._session.options.repair)
        return {key: gone[key] for key in page.entries().id.to_pylist()}

    def _remove(self, gone: ChangedDocuments, unwritten: Rows) -> None:
        removal = self._door.remove([ChangedPage(self.cache, gone, gone=True)], unwritten, exact=False)
        if removal.refusal:
            raise GuardError(f'"{self._store.name}": {removal.refusal}')
        self._done["deleted"] += removal.deleted
        self._trouble({key: gone[key] for key in removal.changed}, changed_orphan)

    def accept_losses(self) -> None:
        self._door.deletes.accept()

    def _trouble(self, documents: ChangedDocuments, problem_of: Callable[[bytes], Problem]) -> None:
        listed: dict[int, list[Problem]] = defaultdict(list)
        for key, each in documents.items():
            for number in (number for number in each.chunks if len(listed[number]) < MAX_LISTED):
                listed[number].append(problem_of(key))
        self._leave(listed)

    def _leave(self, problems: dict[int, list[Problem]]) -> None:
        """A stale chunk with a problem is read again whole, which mends it or reports it as a run would."""
        self.cache.mark_stale(problems)
        records = self.cache.records
        self.cache.amend(with_problems(records[number], each, len(each)) for number, each in problems.items())
        self.has_left_trouble |= bool(problems)
