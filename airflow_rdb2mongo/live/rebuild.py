"""Make the documents of some root rows right, through the ordinary pipeline."""

from collections import Counter
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.pieces import BYTES, mask
from airflow_rdb2mongo.errors import RefusedError, TransientError
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.live import strays
from airflow_rdb2mongo.live.book import Book
from airflow_rdb2mongo.live.places import Places
from airflow_rdb2mongo.live.selection import SelectionStore, Target, look_up, record_entries
from airflow_rdb2mongo.live.touched import VALUES_A_QUERY, Touched, select_roots
from airflow_rdb2mongo.live.trail import Trail
from airflow_rdb2mongo.migration import deletes
from airflow_rdb2mongo.migration.pace import Pace
from airflow_rdb2mongo.migration.pipeline import deliver, transform
from airflow_rdb2mongo.migration.session import Session
from airflow_rdb2mongo.phases import kept
from airflow_rdb2mongo.phases.chunk import Chunk, Span
from airflow_rdb2mongo.phases.differences import changed_orphan
from airflow_rdb2mongo.phases.extract import TooHeavy, extract
from airflow_rdb2mongo.phases.fates import Fate
from airflow_rdb2mongo.phases.load import unlist
from airflow_rdb2mongo.report.model import MAX_LISTED, Problem
from airflow_rdb2mongo.sources.dialect import Bound
from airflow_rdb2mongo.target import raw
from airflow_rdb2mongo.target.kept_rows import FROM_SYNC
from airflow_rdb2mongo.target.ledger import ChunkRecord
from airflow_rdb2mongo.target.patches import NO_ENTRY

Targets = dict[bytes, Target]


class Stopped(Exception):
    """The time is up, or the lease is wanted."""


class Rebuilder:
    def __init__(self, session: Session, collection: Collection, trail: Trail, pace: Pace, done: Counter[str]) -> None:
        """It adds the documents that it has inserted, updated and deleted to `done`."""
        self._session, self._collection, self._trail, self._pace, self._done = session, collection, trail, pace, done
        self._store = session.store(collection)
        self.book = Book(self._store)
        self._places = Places(collection.root, list(self.book.records.values()), trail.log.keys)
        self._may_have_set_aside = self._store.kept_rows.has_set_aside()
        # Those that a unique index refused. The row that had the value may have an event that is still to come.
        self.blocked: Targets = {}
        self.deleted_lately = 0

    def apply(self, touched: Touched) -> None:
        if not self._pace.take_turn():
            raise Stopped
        if self._store.documents.uuid() != self.book.head.uuid:  # An insert would make a new one, which is not ours.
            raise TransientError(f'The collection "{self._store.name}" was dropped or replaced.')
        addresses, current = touched.roots(self._trail.log.keys)
        if touched.gap:
            return
        self._outdate_sweeps(set(touched.addresses))
        collection, keys, store = self._collection, self._trail.log.keys, self._store
        if self._may_have_set_aside:
            strays.unlist_deleted(collection, touched, keys, store)
        self._may_have_set_aside |= strays.list_orphans(
            self._session.source, collection, touched, keys, store, self.book.head
        )
        gone = self._rebuild(self._targets(addresses, current))
        self._delete(gone)
        if gone and self.blocked:
            self.retry()

    def retry(self, evicting: bool = False) -> None:
        """Two rows that swap values block each other for good, unless their old documents make way."""
        if evicting:
            self._remove({key: target for key, target in self.blocked.items() if target.holders})
        self._delete(self._rebuild(dict(self.blocked)))

    def give_up_blocked(self) -> None:
        message = "the document could not be written: another has its _id, or its value of a unique index."
        for key, target in self.blocked.items():
            self._trouble(target.chunks, [asdict(Problem("duplicate", message, raw.show(key)))])
        self.blocked = {}

    def _outdate_sweeps(self, paths: set[str]) -> None:
        """A table's count, and which of its rows have no parent, follow from it and from its parent's table."""
        uses = list(self._collection.root.walk())
        changed = [use for use in uses if use.path in paths]
        scopes = {use.scope for parent in changed for use in (parent, *parent.children) if use.link}
        self.book.mark_stale(number for number, record in self.book.records.items() if record.scope in scopes)

    def _targets(self, addresses: set[Bound], current: set[Bound]) -> Targets:
        listed, targets, is_loaded = list(addresses), Targets(), self.book.is_loaded
        ids = self._trail.ids(self._collection, listed).to_pylist() if listed else []
        for key, each, numbers in zip(ids, listed, self._places.locate(listed), strict=True):
            if loaded := list(filter(is_loaded, numbers)):
                target = targets.setdefault(key, Target())
                target.addresses.append(each)
                target.chunks += [number for number in loaded if number not in target.chunks]
                target.home = loaded[0] if each in current else target.home
        for key in targets.keys() & self.blocked.keys():
            targets[key].chunks += set(self.blocked[key].chunks) - set(targets[key].chunks)
        return targets

    def _rebuild(self, targets: Targets) -> Targets:
        """Gives those whose documents are gone."""
        self.book.mark_stale({number for target in targets.values() for number in target.chunks})
        ordered, gone, size = sorted(targets, key=lambda key: targets[key].chunks), Targets(), VALUES_A_QUERY
        start = 0
        while some := {key: targets[key] for key in ordered[start : start + size]}:
            if start and not self._pace.take_turn():
                raise Stopped
            try:
                chunk = self._build(some)
            except TooHeavy as heavy:
                size = max(min(heavy.rows, len(some) // 2), 1)
                continue
            gone |= self._deliver(chunk, some)
            start += len(some)
        return gone

    def _build(self, targets: Targets) -> Chunk:
        collection, root = self._collection, self._collection.root
        addresses = [each for target in targets.values() if target.home for each in target.addresses]
        only, span = (
            select_roots(self._trail.log.keys, root, addresses),
            Span(root.path, root.path, FROM_SYNC, None, None),
        )
        chunk = transform(extract(self._session.source, collection, span, bounded=len(targets) > 1, only=only))
        self._pace.charge(chunk)
        # The source takes other spellings of a key as equal. Those rows have their own events, and their own turn.
        homed = pa.array([key for key, target in targets.items() if target.home], BYTES)
        ours = pc.is_in(chunk.data["documents", "id"], homed)
        names = [("documents", name) for name in ("id", "bson", "digest")]
        return chunk.plus({name: chunk.data[name].filter(ours) for name in names if ours.false_count})

    def _deliver(self, chunk: Chunk, targets: Targets) -> Targets:
        store = SelectionStore(self._session, self._collection.name, self.book, targets)
        record = deliver(chunk, store, self.book.head, self._session.options)
        self._unlist_mended(chunk)
        self._done.update(inserted=record.inserted, updated=record.updated)
        # One that has a problem is not deleted: it may only have grown too large.
        troubled = self._note_problems(record, targets) if record.problem_count else set()
        for key in targets.keys() & self.blocked.keys():
            del self.blocked[key]
        self.blocked |= {key: targets[key] for key in store.blocked(record)["blocked", "id"].to_pylist()}
        entries = store.entries(record, self.book.head)
        return {key: targets[key] for key in entries.id.filter(entries.gone).to_pylist() if key not in troubled}

    def _note_problems(self, record: ChunkRecord, targets: Targets) -> set[bytes]:
        by_key = {raw.show(key): key for key in targets}
        if record.problem_count > len(record.problems) or any(each["key"] not in by_key for each in record.problems):
            self._trouble(sorted({number for each in targets.values() for number in each.chunks}), record.problems)
            return set(targets)
        for problem in record.problems:
            self._trouble(targets[by_key[problem["key"]]].chunks, [problem])
        return {by_key[problem["key"]] for problem in record.problems}

    def _unlist_mended(self, chunk: Chunk) -> None:
        for use in self._collection.root.walk():
            fates = chunk.numbers(use, "fate")
            # Under another parent, a shared row may still be set aside.
            rows = np.flatnonzero(fates == Fate.MIGRATED if use.shared else fates != Fate.SET_ASIDE)
            if self._may_have_set_aside and len(rows):
                unlist(self._store, use.path, kept.row_identities(chunk, use, rows))
        self._may_have_set_aside |= len(chunk.data["kept", "ids"]) > 0

    def _delete(self, gone: Targets) -> None:
        count = self.deleted_lately + len(gone)
        if gone and not self._session.options.allow_deletes and deletes.are_too_many(count, 0):
            total = self._store.documents.estimate() + self.deleted_lately
            if deletes.are_too_many(count, total):
                raise RefusedError(f'"{self._store.name}": {deletes.refusal(count, total, self.deleted_lately)}')
        self._done["deleted"] += self._remove(gone)
        self.deleted_lately = count

    def _remove(self, targets: Targets) -> int:
        """Their entries first stop counting as verified, so that after a crash the absence is not someone's doing."""
        if not targets:
            return 0
        look_up(self.book, targets)
        ids, repair = pa.array(list(targets), BYTES), self._session.options.repair
        stored = dict(zip(targets, self._store.documents.digests(ids), strict=True))
        leaving = [key for key, target in targets.items() if repair or stored[key] in (None, *target.entry[:2])]
        for key in targets.keys() - leaving:
            self._trouble(targets[key].chunks, [asdict(changed_orphan(key))])
        record_entries(self.book, targets, ((key, (*targets[key].entry[:2], False)) for key in leaving))
        present = mask(pc.is_in(ids, pa.array([key for key in leaving if stored[key]], BYTES)))
        self._store.documents.delete(ids.filter(present))
        record_entries(self.book, targets, ((key, NO_ENTRY) for key in leaving))
        return int(present.sum())

    def _trouble(self, numbers: list[int], problems: list[dict[str, str]]) -> None:
        """A stale chunk with a problem is read again whole, which mends it or reports it as a run would."""
        records = [self.book.records[number] for number in numbers]
        self.book.amend(
            replace(
                record,
                problems=(record.problems + problems)[:MAX_LISTED],
                problem_count=record.problem_count + len(problems),
            )
            for record in records
            if len(record.problems) < MAX_LISTED
        )
