"""A chunk's own entries, as the page that a load reads and saves."""

from dataclasses import replace

import pyarrow as pa

from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.ledger import packing
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.entries import Entries
from airflow_rdb2mongo.ledger.pages import Disputes, with_loose_ends
from airflow_rdb2mongo.ledger.states import CollectionState
from airflow_rdb2mongo.targets.base import Store


class ChunkPage:
    """It holds no entries in memory: the reconciler has one for every chunk."""

    def __init__(self, store: Store, state: CollectionState, record: ChunkRecord) -> None:
        self.store, self._state, self.record = store, state, record

    def entries(self) -> Entries:
        return self.store.entries(self.record, self._state)

    def borrow(self, ids: pa.Array) -> Entries:
        borrowed = Entries.none()
        for number in reversed(self.record.split_from):
            lent = self._entries_of(number)
            borrowed += lent.filter(lent.among(ids) & ~lent.among(borrowed.id))
        return borrowed

    def _entries_of(self, number: int) -> Entries:
        """Another worker may save that chunk meanwhile, which folds its patches in and discards them."""
        record = self.store.ledger.record(number)
        entries = self.store.entries(record, self._state)
        is_whole = not record.patched or self.store.ledger.record(number).patched == record.patched
        return entries if is_whole else self._entries_of(number)

    def disputes(self) -> Disputes:
        has_any = self.record.clashing or self.record.contested
        return Disputes.from_arrays(self.store.ledger.arrays(self.record.number, "documents") if has_any else {})

    def expect_audit_rows(self) -> None:
        [self.record] = self.store.ledger.amend([replace(self.record, audited=True)])

    def save(
        self,
        record: ChunkRecord,
        entries: Entries,
        disputes: Disputes | None = None,
        shared_ids: NamedArrays | None = None,
    ) -> None:
        disputes = disputes or self.disputes()
        named = {"documents": packing.to_arrays(entries) | disputes.to_arrays()}
        if shared_ids is not None:
            named["marks"] = shared_ids
        self.record = self.store.ledger.save(with_loose_ends(record, entries, disputes), **named)
