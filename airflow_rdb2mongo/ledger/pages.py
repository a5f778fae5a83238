"""A page of the ledger: the entries that one load reads and saves. They are a chunk's, or a sync's selection."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import pyarrow as pa

from airflow_rdb2mongo.columns.fragments import BYTES, TEXT
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.entries import Entries


@dataclass(frozen=True)
class Disputes:
    """Ids that a load leaves to the reconciler.

    A unique index refused the write of each `clashing` one, and `indexes` has that index's fields. Another chunk may
    have an entry for a `contested` one.
    """

    clashing: pa.Array = field(default_factory=lambda: pa.array([], BYTES))
    indexes: pa.Array = field(default_factory=lambda: pa.array([], TEXT))
    contested: pa.Array = field(default_factory=lambda: pa.array([], BYTES))

    @staticmethod
    def from_arrays(arrays: NamedArrays) -> "Disputes":
        return Disputes(**{attribute: arrays[name] for attribute, name in _STORED.items() if name in arrays})

    def to_arrays(self) -> NamedArrays:
        return {name: getattr(self, attribute) for attribute, name in _STORED.items() if len(getattr(self, attribute))}


_STORED = {"clashing": ("blocked", "id"), "indexes": ("blocked", "index"), "contested": ("contested", "id")}


@dataclass(frozen=True)
class Outcome:
    """What a phase has made of a page, and is yet to be saved."""

    record: ChunkRecord
    entries: Entries
    disputes: Disputes


class LedgerPage(Protocol):
    """A chunk's entries, or those of some documents from anywhere. `record` is as it was last saved."""

    record: ChunkRecord

    def entries(self) -> Entries: ...

    def borrow(self, ids: pa.Array) -> Entries:
        """The entries for these ids that the chunks it was cut from still hold."""

    def disputes(self) -> Disputes: ...

    def save(
        self,
        record: ChunkRecord,
        entries: Entries,
        disputes: Disputes | None = None,
        shared_ids: NamedArrays | None = None,
    ) -> None:
        """Disputes and shared ids that are not given stay as they are."""


def with_loose_ends(record: ChunkRecord, entries: Entries, disputes: Disputes) -> ChunkRecord:
    return replace(
        record,
        gone=entries.gone.true_count,
        clashing=len(disputes.clashing),
        contested=len(disputes.contested),
        rows=entries.totals(),
    )
