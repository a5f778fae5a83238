"""Some documents from anywhere in a collection, whose entries sync keeps together while it writes them."""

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
class Target:
    """A document that may have changed. Its entry belongs in its `home` chunk; without one, its row is gone."""

    addresses: list[Bound] = field(default_factory=list)
    chunks: list[int] = field(default_factory=list)
    home: int | None = None
    # Its row was found, and not only named by the log.
    is_found: bool = False
    # What the ledger says of it, and in which chunks.
    entry: Entry = NO_ENTRY
    holders: tuple[int, ...] = ()


Targets: TypeAlias = dict[bytes, Target]


def look_up(cache: EntryCache, targets: Targets) -> None:
    wanted: dict[int, list[bytes]] = defaultdict(list)
    for key, target in targets.items():
        target.entry, target.holders = NO_ENTRY, ()
        for number in target.chunks:
            wanted[number].append(key)
    for number, ids in wanted.items():
        for key, entry in cache.look_up(number, ids).items():
            target = targets[key]
            target.entry = target.entry if target.holders and number != target.home else entry
            target.holders += (number,)


def record_entries(cache: EntryCache, targets: Targets, entries: Iterable[tuple[bytes, Entry]]) -> None:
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
    cache.write(patches)


class Selection:
    """The `LedgerPage` of these targets. What is saved goes to their own chunks, as patches."""

    def __init__(self, cache: EntryCache, targets: Targets, gone: bool = False) -> None:
        self._cache, self._targets, self.record = cache, targets, ChunkRecord(FROM_SYNC, "")
        look_up(cache, targets)
        known = Entries.from_patch({key: target.entry for key, target in targets.items() if target.holders})
        self._entries, self._disputes = known.flagged(gone), Disputes()

    def entries(self) -> Entries:
        return self._entries

    def borrow(self, ids: pa.Array) -> Entries:
        return Entries.from_arrays({})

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
        record_entries(self._cache, self._targets, ((key, patch.get(key, NO_ENTRY)) for key in self._targets))
        if record.state == "verified":
            self._leave_old_chunks()

    def _leave_old_chunks(self) -> None:
        patches: dict[int, Patch] = defaultdict(dict)
        for key, target in self._targets.items():
            if target.home and len(target.holders) > 1:
                for number in set(target.holders) - {target.home}:
                    patches[number][key] = NO_ENTRY
                target.holders = (target.home,)
        self._cache.write(patches)
