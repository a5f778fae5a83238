"""For an adoption: which of a chunk's documents are stored already, though the ledger has no entry for them."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.built import Built
from airflow_rdb2mongo.columns.fragments import Mask, mask
from airflow_rdb2mongo.ledger.entries import Entries

NOT_ADOPTED = (
    "It was left as it is. If the source is right and nobody needs this document as it is, `run --adopt --repair` "
    "overwrites it."
)


@dataclass(frozen=True)
class Adoption:
    """With `overwrite`, documents that differ are taken over too.

    Only a chunk's first reading `takes` any: the reconciler reads it again to give up an `_id` that two rows have.
    """

    takes: bool
    overwrite: bool
    # Which of some ids belong to other parts of the collection.
    is_others: Callable[[pa.Array], Mask]

    def sort(self, built: Built, entries: Entries, stored: pa.Array) -> tuple[Entries, Mask, Mask]:
        """The entries with those that are taken over, which these are, and which differ and are left."""
        found = mask(entries.digest.is_null()) & mask(stored.is_valid())
        if found.any():
            found &= ~self.is_others(built.ids)
        equal = mask(pc.equal(stored, built.digest))
        taken = found & (equal | self.overwrite) & self.takes
        return entries.where(taken, digest=stored), taken, found & ~equal & (not self.overwrite)
