"""The ledger's entry for each document of a chunk: its `_id`, and a digest of what we wrote."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.fragments import BYTES, Mask, Numbers, mask, raw_items
from airflow_rdb2mongo.ledger.format import DOCUMENTS

# The first half of a document's xxh3-128. It is only ever compared with the digest of another version of that document.
SHORT_DIGEST = pa.binary(8)
# In place of a count that format 1 did not keep, or that is of a table which has joined the mapping since.
UNCOUNTED = -1
_COLUMNS = ("id", "digest", "pending", "verified", "gone")

# An entry's digest, its pending digest, whether it is verified, and its document's rows of each embedded table. With
# neither digest, the chunk no longer has it.
Entry: TypeAlias = tuple[bytes | None, bytes | None, bool, dict[str, int]]
Patch: TypeAlias = dict[bytes, Entry]
NO_ENTRY: Entry = (None, None, False, {})


def shortened(digests: pa.Array) -> pa.Array:
    halves = pa.array(raw_items(digests, "V16").view("<u8")[::2].copy(), mask=mask(digests.is_null()))
    return halves.view(SHORT_DIGEST)


def merged(patches: Iterable[Patch]) -> Patch:
    return {key: entry for patch in patches for key, entry in patch.items()}


@dataclass(frozen=True)
class Entries:
    """A row for each document that we wrote or set out to write.

    `digest` is of the last version known to be stored, and null before the first. `pending` is of a version that may or
    may not have arrived. `gone` says that the chunk's rows no longer give the document. `rows` has, under each embedded
    table's key, how many of its rows the document holds.
    """

    id: pa.Array
    digest: pa.Array
    pending: pa.Array
    verified: pa.Array
    gone: pa.Array
    rows: dict[str, Numbers] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.id)

    @staticmethod
    def unwritten(ids: pa.Array) -> "Entries":
        no = pa.array(np.zeros(len(ids), bool))
        return Entries(ids, pa.nulls(len(ids), SHORT_DIGEST), pa.nulls(len(ids), SHORT_DIGEST), no, no)

    @staticmethod
    def none() -> "Entries":
        return Entries.unwritten(pa.array([], BYTES))

    @staticmethod
    def from_patch(patch: Patch) -> "Entries":
        digest, pending, verified = ([entry[at] for entry in patch.values()] for at in range(3))
        counted = [entry[3] for entry in patch.values()]
        return replace(
            Entries.unwritten(pa.array(list(patch), BYTES)),
            digest=pa.array(digest, SHORT_DIGEST),
            pending=pa.array(pending, SHORT_DIGEST),
            verified=pa.array(verified, pa.bool_()),
            rows={key: np.array([each.get(key, UNCOUNTED) for each in counted]) for key in set().union(*counted)},
        )

    def to_patch(self) -> Patch:
        counted: list[dict[str, int]] = [{} for _ in range(len(self))]
        for key, counts in self.rows.items():
            for each, count in zip(counted, counts.tolist(), strict=True):
                each[key] = count
        columns = (self.digest.to_pylist(), self.pending.to_pylist(), self.verified.to_pylist())
        return dict(zip(self.id.to_pylist(), zip(*columns, counted, strict=True), strict=True))

    def patched(self, patch: Patch) -> "Entries":
        changed = Entries.from_patch(patch)
        return self.filter(~self.among(changed.id)) + changed.that_may_exist()

    def counts(self, key: str) -> Numbers:
        """Each stored document's rows of one table."""
        known = self.rows[key].astype(np.int64) if key in self.rows else UNCOUNTED
        return np.where(mask(self.digest.is_valid()), known, 0)

    def totals(self) -> dict[str, int]:
        """Of the stored documents, and of the rows that they are known to hold."""
        rows = {key: int(np.maximum(self.counts(key), 0).sum()) for key in self.rows}
        return rows | {DOCUMENTS: len(self) - self.digest.null_count}

    def counted(self, where: Mask, rows: dict[str, Numbers]) -> "Entries":
        """With these counts in some entries. Those of any other table go."""
        return replace(self, rows={key: np.where(where, counts, self.counts(key)) for key, counts in rows.items()})

    def filter(self, keep: Mask) -> "Entries":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: Numbers) -> "Entries":
        taken = Entries(*(getattr(self, name).take(rows) for name in _COLUMNS))
        return replace(taken, rows={key: counts[rows] for key, counts in self.rows.items()})

    def __add__(self, other: "Entries") -> "Entries":
        if not len(other):
            return self
        both = Entries(*(pa.concat_arrays([getattr(self, name), getattr(other, name)]) for name in _COLUMNS))
        keys = self.rows | other.rows
        return replace(both, rows={key: np.concatenate([self.counts(key), other.counts(key)]) for key in keys})

    def among(self, ids: pa.Array) -> Mask:
        if self.id.equals(ids):
            return np.ones(len(self), bool)
        return mask(pc.is_in(self.id, ids)) if len(self) and len(ids) else np.zeros(len(self), bool)

    def matching(self, ids: pa.Array) -> "Entries":
        """An entry for each id, in their order; an unwritten one where there is none."""
        if not len(self):
            return Entries.unwritten(ids)
        if self.id.equals(ids):
            return self
        found = pc.index_in(ids, self.id).fill_null(-1).to_numpy()
        return (self + Entries.unwritten(ids)).take(np.where(found < 0, len(self) + np.arange(len(ids)), found))

    def where(self, rows: Mask, **values: object) -> "Entries":
        """With other values, each a scalar or a whole column, in some rows."""

        def put(name: str, value: object) -> pa.Array:
            column = getattr(self, name)
            if everywhere and isinstance(value, pa.Array):
                return value
            return pc.if_else(rows, value if isinstance(value, pa.Array) else pa.scalar(value, column.type), column)

        everywhere = rows.all()
        return replace(self, **{name: put(name, value) for name, value in values.items()}) if rows.any() else self

    def judge(self, stored: pa.Array) -> tuple[Mask, Mask]:
        """Given the stored digests: which documents are as we wrote them, and which are ours but have been changed."""
        intact = mask(pc.equal(stored, self.digest)) | mask(pc.equal(stored, self.pending))
        return intact, mask(stored.is_valid()) & mask(self.digest.is_valid()) & ~intact

    def flagged(self, gone: bool) -> "Entries":
        return self.where(np.ones(len(self), bool), gone=gone)

    def that_may_exist(self) -> "Entries":
        return self.filter(mask(self.digest.is_valid()) | mask(self.pending.is_valid()))
