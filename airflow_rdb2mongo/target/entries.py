"""What the ledger knows of one chunk's documents."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.bundle import Bundle
from airflow_rdb2mongo.columns.pieces import BYTES, Mask, Numbers, mask
from airflow_rdb2mongo.target.patches import Patch
from airflow_rdb2mongo.target.raw import DIGEST


@dataclass(frozen=True)
class Entries:
    """A row for each document that we wrote or set out to write.

    `digest` is of the last version known to be stored, and null before the first. `pending` is of a version that may or
    may not have arrived. `gone` says that the chunk's rows no longer give the document.
    """

    id: pa.Array
    digest: pa.Array
    pending: pa.Array
    verified: pa.Array
    gone: pa.Array

    def __len__(self) -> int:
        return len(self.id)

    @staticmethod
    def unwritten(ids: pa.Array) -> "Entries":
        no = pa.array(np.zeros(len(ids), bool))
        return Entries(ids, pa.nulls(len(ids), DIGEST), pa.nulls(len(ids), DIGEST), no, no)

    @staticmethod
    def from_bundle(bundle: Bundle) -> "Entries":
        return (
            Entries(*(bundle["entries", name] for name in _NAMES)) if bundle else Entries.unwritten(pa.array([], BYTES))
        )

    @staticmethod
    def from_patch(patch: Patch) -> "Entries":
        digest, pending, verified = ([entry[at] for entry in patch.values()] for at in range(3))
        return replace(
            Entries.unwritten(pa.array(list(patch), BYTES)),
            digest=pa.array(digest, DIGEST),
            pending=pa.array(pending, DIGEST),
            verified=pa.array(verified, pa.bool_()),
        )

    def to_patch(self) -> Patch:
        entries = zip(self.digest.to_pylist(), self.pending.to_pylist(), self.verified.to_pylist(), strict=True)
        return dict(zip(self.id.to_pylist(), entries, strict=True))

    def patched(self, patch: Patch) -> "Entries":
        changed = Entries.from_patch(patch)
        return self.filter(~self.among(changed.id)) + changed.that_may_exist()

    def to_bundle(self) -> Bundle:
        return {("entries", name): getattr(self, name) for name in _NAMES}

    def filter(self, keep: Mask) -> "Entries":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: Numbers) -> "Entries":
        return Entries(*(getattr(self, name).take(rows) for name in _NAMES))

    def __add__(self, other: "Entries") -> "Entries":
        if not len(other):
            return self
        return Entries(*(pa.concat_arrays([getattr(self, name), getattr(other, name)]) for name in _NAMES))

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

    def flagged(self, gone: bool) -> "Entries":
        return self.where(np.ones(len(self), bool), gone=gone)

    def that_may_exist(self) -> "Entries":
        return self.filter(mask(self.digest.is_valid()) | mask(self.pending.is_valid()))


_NAMES = [field.name for field in fields(Entries)]
