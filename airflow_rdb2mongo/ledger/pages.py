"""Where the ledger keeps the entries of the documents that are being written."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import pyarrow as pa

from airflow_rdb2mongo.columns.named_arrays import Bundle
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT
from airflow_rdb2mongo.ledger.entries import Entries
from airflow_rdb2mongo.targets.mongo.ledger.collection import ChunkRecord, Head
from airflow_rdb2mongo.targets.mongo.store import Store


@dataclass(frozen=True)
class Disputes:
    """Ids that a load leaves to the reconciler.

    A unique index refused the write of each `blocked` one, and `indexes` has that index's fields. Another chunk may
    have an entry for a `contested` one.
    """

    blocked: pa.Array = field(default_factory=lambda: pa.array([], BYTES))
    indexes: pa.Array = field(default_factory=lambda: pa.array([], TEXT))
    contested: pa.Array = field(default_factory=lambda: pa.array([], BYTES))

    @staticmethod
    def from_bundle(bundle: Bundle) -> "Disputes":
        return Disputes(**{attribute: bundle[name] for attribute, name in _STORED.items() if name in bundle})

    def to_bundle(self) -> Bundle:
        return {name: getattr(self, attribute) for attribute, name in _STORED.items() if len(getattr(self, attribute))}


_STORED = {"blocked": ("blocked", "id"), "indexes": ("blocked", "index"), "contested": ("contested", "id")}


class Page(Protocol):
    """A chunk's entries, or those of some documents from anywhere. `record` is as it was last saved."""

    record: ChunkRecord

    def entries(self) -> Entries: ...

    def borrow(self, ids: pa.Array) -> Entries:
        """The entries for these ids that the chunks it was cut from still hold."""

    def disputes(self) -> Disputes: ...

    def save(
        self, record: ChunkRecord, entries: Entries, disputes: Disputes | None = None, marks: Bundle | None = None
    ) -> None:
        """Disputes and marks that are not given stay as they are."""


def with_loose_ends(record: ChunkRecord, entries: Entries, disputes: Disputes) -> ChunkRecord:
    return replace(
        record,
        gone=entries.gone.true_count,
        blocked=len(disputes.blocked),
        contested=len(disputes.contested),
        rows=entries.totals(),
    )


class ChunkPage:
    """It holds no entries in memory: the reconciler has one for every chunk."""

    def __init__(self, store: Store, head: Head, record: ChunkRecord) -> None:
        self._store, self._head, self.record = store, head, record

    def entries(self) -> Entries:
        return self._store.entries(self.record, self._head)

    def borrow(self, ids: pa.Array) -> Entries:
        borrowed = Entries.from_bundle({})
        for number in reversed(self.record.donors):
            lent = self._store.entries(self._store.ledger.record(number), self._head)
            borrowed += lent.filter(lent.among(ids) & ~lent.among(borrowed.id))
        return borrowed

    def disputes(self) -> Disputes:
        has_any = self.record.blocked or self.record.contested
        return Disputes.from_bundle(self._store.ledger.bundle(self.record.number, "documents") if has_any else {})

    def save(
        self, record: ChunkRecord, entries: Entries, disputes: Disputes | None = None, marks: Bundle | None = None
    ) -> None:
        disputes = disputes or self.disputes()
        bundles = {"documents": (entries.to_bundle() if len(entries) else {}) | disputes.to_bundle()}
        if marks is not None:
            bundles["marks"] = marks
        self.record = self._store.ledger.save(with_loose_ends(record, entries, disputes), **bundles)
