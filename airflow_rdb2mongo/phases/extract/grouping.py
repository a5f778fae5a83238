"""Group the rows that the source sent by their parents."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.identity import spelling
from airflow_rdb2mongo.columns.fragments import Numbers, starts


def group_by_parent(
    matched: Sequence[pa.Array], offered: Sequence[pa.Array]
) -> tuple[Numbers | None, Numbers, Numbers]:
    """Group rows by the parent value that the source matched them with.

    Gives the order to put the rows in (None if they are in it), where each group starts, and each parent's group.
    """
    if len(matched) == 1 and matched[0].type == offered[0].type:
        own, theirs = matched[0], offered[0]
    else:
        own, theirs = spelling(matched), spelling(offered)
    # Rows mostly arrive in runs of one value, and a run needs only one look-up.
    runs = pc.run_end_encode(own, run_end_type=pa.int64())
    lengths = np.diff(runs.run_ends.to_numpy(), prepend=0)
    distinct = pc.dictionary_encode(runs.values, null_encoding="encode")
    count, codes = len(distinct.dictionary), distinct.indices.to_numpy()
    slots = pc.index_in(theirs, distinct.dictionary, skip_nulls=True).fill_null(count).to_numpy()
    wanted = np.zeros(count + 1, bool)
    wanted[slots] = True
    if len(codes) == count and wanted[:count].all():
        return None, starts(np.append(lengths, 0)), slots
    groups = np.repeat(codes, lengths)
    rows = np.flatnonzero(wanted[groups])
    return rows[np.argsort(groups[rows], kind="stable")], starts(np.bincount(groups[rows], minlength=count + 1)), slots
