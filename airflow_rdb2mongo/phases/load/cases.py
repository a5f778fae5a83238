"""What a load does with each document. It follows from three digests: the built, the recorded and the stored one."""

from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.fragments import Mask, Numbers, mask


class Case(IntEnum):
    NEW = 0
    UNCHANGED = 1
    # The row has changed, and the new document is stored already, whoever wrote it.
    ARRIVED = 2
    CHANGED = 3
    # The row has changed, and the stored document is neither the old one nor the new one.
    DAMAGED = 4
    # The same, but we had read it back as right. So someone else has changed it since, and may mean it.
    SOMEONE_ELSES = 5
    # `run --adopt` found another document under its `_id`.
    NOT_ADOPTED = 6


WRITTEN = (Case.NEW, Case.CHANGED, Case.DAMAGED)


def decide(built: pa.Array, recorded: pa.Array, stored: pa.Array, protected: Mask, not_adopted: Mask) -> Numbers:
    """The first line that holds gives the case. `stored` is needed only where `recorded` is not `built`."""
    table = {
        Case.NOT_ADOPTED: not_adopted,
        Case.NEW: mask(recorded.is_null()),
        Case.UNCHANGED: mask(pc.equal(recorded, built)),
        Case.ARRIVED: mask(pc.equal(stored, built)),
        Case.CHANGED: mask(pc.equal(stored, recorded)),
        Case.SOMEONE_ELSES: protected,
    }
    return np.select(list(table.values()), list(map(int, table)), int(Case.DAMAGED))


def among(cases: Numbers, *wanted: Case) -> Mask:
    found: Mask = np.array([case in wanted for case in Case])[cases]
    return found
