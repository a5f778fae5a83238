"""A cache of one collection's ledger entries. Sync changes a few at a time, so it saves them as small patches."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_rdb2mongo.columns.fragments import BYTES
from airflow_rdb2mongo.engine.chunk_page import ChunkPage
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.entries import Entries, Patch, merged
from airflow_rdb2mongo.targets.base import Store

# The entries kept in memory: about 150 MB. One in a patch takes the room of several in an array.
CACHED_ENTRIES, _PATCHED_ENTRY = 3_000_000, 6
# Patches are folded into their chunk once reading them costs what writing it does. Each weighs ten entries more.
FOLD_AT, _PATCH_OVERHEAD = 50_000, 10


@dataclass
class _CachedChunk:
    entries: Entries
    patch: Patch
    patches: int
    weight: int


class EntryCache:
    def __init__(self, store: Store) -> None:
        self.store, self.state = store, store.state()
        self.records = {record.number: record for record in store.ledger.records()}
        # The most lately used comes last.
        self._pages: dict[int, _CachedChunk] = {}

    def is_loaded(self, number: int) -> bool:
        """Any other chunk has yet to be read, and will see every change that is in the log by now."""
        return self.records[number].state in ("loaded", "verified")

    def look_up(self, number: int, ids: list[bytes]) -> Patch:
        page = self._page(number)
        found = {key: page.patch[key] for key in ids if key in page.patch}
        if rest := [key for key in ids if key not in found]:
            found |= page.entries.filter(page.entries.among(pa.array(rest, BYTES))).to_patch()
        return {key: entry for key, entry in found.items() if entry[0] or entry[1]}

    def mark_stale(self, numbers: Iterable[int], patching: bool = False) -> None:
        records = [self.records[number] for number in numbers]
        if changing := [record for record in records if not record.stale or (patching and not record.patched)]:
            if not self.state.outdated:
                self.store.ledger.note_outdated()
                self.state = replace(self.state, outdated=True)
            self.amend(replace(r, stale=True, patched=r.patched or (r.version if patching else 0)) for r in changing)

    def amend(self, records: Iterable[ChunkRecord]) -> None:
        self.records |= {record.number: record for record in self.store.ledger.amend(list(records))}

    def write(self, patches: dict[int, Patch]) -> None:
        if not patches:
            return
        pages = {number: self._page(number) for number in patches}
        self.mark_stale(patches, patching=True)
        self.store.ledger.patches.add(
            ((number, self.records[number].patched, pages[number].patches), patch) for number, patch in patches.items()
        )
        for number, page in pages.items():
            page.patch |= patches[number]
            page.patches += 1
            page.weight += _PATCH_OVERHEAD + len(patches[number])

    def fold(self) -> list[ChunkRecord]:
        """Merge the patches into each chunk that has gathered many. Gives those chunks."""
        folded = []
        for number in [number for number, page in self._pages.items() if page.weight >= FOLD_AT]:
            page, record = self._pages[number], self.records[number]
            entries = page.entries.patched(page.patch)
            whole = ChunkPage(self.store, self.state, record)
            whole.save(replace(record, documents=entries.gone.false_count), entries)
            self.records[number] = whole.record
            self._pages[number] = _CachedChunk(entries, {}, 0, 0)
            folded.append(self.records[number])
        return folded

    def _page(self, number: int) -> _CachedChunk:
        if not (page := self._pages.pop(number, None)):
            page = self._read(self.records[number])
            while self._pages and self._cached() > CACHED_ENTRIES:
                del self._pages[next(iter(self._pages))]
        self._pages[number] = page
        return page

    def _cached(self) -> int:
        return sum(len(page.entries) + _PATCHED_ENTRY * len(page.patch) for page in self._pages.values())

    def _read(self, record: ChunkRecord) -> _CachedChunk:
        patches = self.store.ledger.patches.read(record.number, record.patched) if record.patched else []
        weight = sum(_PATCH_OVERHEAD + len(patch) for patch in patches)
        return _CachedChunk(self.store.unpatched_entries(record, self.state), merged(patches), len(patches), weight)
