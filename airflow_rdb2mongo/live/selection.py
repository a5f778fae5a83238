"""Some documents from anywhere in a collection, which the load and verify phases take for one chunk."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from airflow_rdb2mongo.columns.bundle import Bundle
from airflow_rdb2mongo.live.book import Book
from airflow_rdb2mongo.migration.session import Session
from airflow_rdb2mongo.sources.dialect import Bound
from airflow_rdb2mongo.target.entries import Entries
from airflow_rdb2mongo.target.kept_rows import FROM_SYNC
from airflow_rdb2mongo.target.ledger import ChunkRecord, Head
from airflow_rdb2mongo.target.patches import NO_ENTRY, Entry, Patch
from airflow_rdb2mongo.target.store import Store


@dataclass(slots=True)
class Target:
    """A document that may have changed. It has a `home` chunk if its row exists, and that chunk has been loaded."""

    addresses: list[Bound] = field(default_factory=list)
    chunks: list[int] = field(default_factory=list)
    home: int | None = None
    # What the ledger says of it, and in which chunks.
    entry: Entry = NO_ENTRY
    holders: tuple[int, ...] = ()


def look_up(book: Book, targets: dict[bytes, Target]) -> None:
    wanted: dict[int, list[bytes]] = defaultdict(list)
    for key, target in targets.items():
        target.entry, target.holders = NO_ENTRY, ()
        for number in target.chunks:
            wanted[number].append(key)
    for number, ids in wanted.items():
        for key, entry in book.look_up(number, ids).items():
            target = targets[key]
            target.entry = target.entry if target.holders and number != target.home else entry
            target.holders += (number,)


def record_entries(book: Book, targets: dict[bytes, Target], entries: Iterable[tuple[bytes, Entry]]) -> None:
    """In their home chunks, and in any that they are leaving: after a crash, either may be the one that is asked."""
    patches: dict[int, Patch] = defaultdict(dict)
    for key, entry in entries:
        target = targets[key]
        arriving = entry != NO_ENTRY and target.home is not None and target.home not in target.holders
        if arriving or entry != target.entry:
            target.holders += (target.home,) if arriving and target.home else ()
            for number in target.holders:
                patches[number][key] = entry
            target.entry = entry
    book.write(patches)


class SelectionStore(Store):
    """Its one chunk is the `targets`, and what is saved goes to their own chunks as patches."""

    def __init__(self, session: Session, name: str, book: Book, targets: dict[bytes, Target]) -> None:
        super().__init__(session.db, name, session.lease, session.inserted.get(name))
        self._book, self._targets, self._record = book, targets, ChunkRecord(FROM_SYNC, "")
        look_up(book, targets)
        known = Entries.from_patch({key: target.entry for key, target in targets.items() if target.holders})
        self._saved = known.to_bundle()

    def record(self, number: int) -> ChunkRecord:
        return self._record

    def entries(self, record: ChunkRecord, head: Head) -> Entries:
        return Entries.from_bundle(self._saved)

    def _with_blocked(self, record: ChunkRecord) -> Bundle:
        return self._saved

    def save(self, record: ChunkRecord, **bundles: Bundle) -> ChunkRecord:
        """Between the load and its verification, what is pending already says enough."""
        self._record, self._saved = record, bundles["documents"]
        if record.state == "loaded":
            return record
        entries = Entries.from_bundle(self._saved).to_patch()
        record_entries(self._book, self._targets, ((key, entries.get(key, NO_ENTRY)) for key in self._targets))
        if record.state == "verified":
            self._leave_old_chunks()
        return record

    def _leave_old_chunks(self) -> None:
        patches: dict[int, Patch] = defaultdict(dict)
        for key, target in self._targets.items():
            if target.home and len(target.holders) > 1:
                for number in set(target.holders) - {target.home}:
                    patches[number][key] = NO_ENTRY
                target.holders = (target.home,)
        self._book.write(patches)
