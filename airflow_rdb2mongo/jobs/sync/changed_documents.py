"""The documents that a round may have changed, and their ledger entries, which lie in any number of chunks."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

import pyarrow as pa

from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.jobs.sync.entry_cache import EntryCache
from airflow_rdb2mongo.ledger.audit import FROM_SYNC
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.entries import NO_ENTRY, Entries, Entry, Patch
from airflow_rdb2mongo.ledger.pages import Disputes
from airflow_rdb2mongo.sources.dialect import Bound


@dataclass(slots=True)
class ChangedDocument:
    """Its entry belongs in its `home` chunk. Without one, its row is gone."""

    # Those that its root row had or has, and the loaded chunks that they lie in.
    addresses: list[Bound] = field(default_factory=list)
    chunks: list[int] = field(default_factory=list)
    home: int | None = None
    # Its row was found, and not only named by the log.
    is_found: bool = False
    # Its entry in the ledger, and the chunks that have one for it.
    entry: Entry = NO_ENTRY
    holders: tuple[int, ...] = ()


ChangedDocuments: TypeAlias = dict[bytes, ChangedDocument]


def look_up(cache: EntryCache, documents: ChangedDocuments) -> None:
    """Set each one's `entry` and `holders`."""
    wanted: dict[int, list[bytes]] = defaultdict(list)
    for key, document in documents.items():
        document.entry, document.holders = NO_ENTRY, ()
        for number in document.chunks:
            wanted[number].append(key)
    for number, ids in wanted.items():
        for key, entry in cache.look_up(number, ids).items():
            document = documents[key]
            document.entry = document.entry if document.holders and number != document.home else entry
            document.holders += (number,)


def _save_entries(cache: EntryCache, documents: ChangedDocuments, entries: Iterable[tuple[bytes, Entry]]) -> None:
    """Save them in their home chunks and in any that they are leaving: after a crash, either may be asked."""
    patches: dict[int, Patch] = defaultdict(dict)
    for key, entry in entries:
        document = documents[key]
        arriving = entry != NO_ENTRY and document.home is not None and document.home not in document.holders
        if arriving or entry != document.entry:
            if arriving and document.home:
                document.holders += (document.home,)
            for number in document.holders:
                patches[number][key] = entry
            document.entry = entry
    cache.write(patches)


class ChangedPage:
    """The `LedgerPage` of these documents. What is saved goes to their own chunks, as patches."""

    def __init__(self, cache: EntryCache, documents: ChangedDocuments, gone: bool = False) -> None:
        self._cache, self._documents, self.record = cache, documents, ChunkRecord(FROM_SYNC, "")
        look_up(cache, documents)
        known = Entries.from_patch({key: document.entry for key, document in documents.items() if document.holders})
        self._entries, self._disputes = known.flagged(gone), Disputes()

    def entries(self) -> Entries:
        return self._entries

    def borrow(self, ids: pa.Array) -> Entries:
        return Entries.none()

    def disputes(self) -> Disputes:
        return self._disputes

    def save(
        self,
        record: ChunkRecord,
        entries: Entries,
        disputes: Disputes | None = None,
        shared_ids: NamedArrays | None = None,
    ) -> None:
        self.record, self._entries, self._disputes = record, entries, disputes or self._disputes
        if record.state == "loaded":  # Between the load and its verification, what is pending already says enough.
            return
        patch = entries.to_patch()
        _save_entries(self._cache, self._documents, ((key, patch.get(key, NO_ENTRY)) for key in self._documents))
        if record.state == "verified":
            self._leave_old_chunks()

    def _leave_old_chunks(self) -> None:
        patches: dict[int, Patch] = defaultdict(dict)
        for key, document in self._documents.items():
            if document.home and len(document.holders) > 1:
                for number in set(document.holders) - {document.home}:
                    patches[number][key] = NO_ENTRY
                document.holders = (document.home,)
        self._cache.write(patches)
