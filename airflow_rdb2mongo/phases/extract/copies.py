"""What the further copies of shared rows will add to a chunk's documents."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.outputs import Extracted
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, Numbers
from airflow_rdb2mongo.layout.model import TableNode

# In a document, besides its name and any text.
_COPIED_CELL_BYTES = 8


def weight_of_copies(node: TableNode, extracted: Mapping[str, Extracted], copies: Numbers | None = None) -> int:
    """A shared row is read once, but is copied for each copy of each row that leads to it.

    `copies` are those of each of the node's rows; None is one each.
    """
    total = 0
    for child in node.children:
        rows, own = extracted[child.path], None
        if child.shared:
            assert rows.groups is not None and rows.slots is not None
            sizes = np.diff(rows.groups)
            own = np.repeat(np.bincount(rows.slots, copies, len(sizes)), sizes)
            if limit := child.joined.limit:  # Any of the later rows may take the place of a rejected one.
                places = np.arange(len(own)) - np.repeat(rows.groups[:-1], sizes)
                own = np.where(places < limit, own, own * limit / np.repeat(sizes, sizes))
            total += int((np.maximum(own - 1, 0) * _row_bytes(rows.columns)).sum())
        total += weight_of_copies(child, extracted, own)
    return total


def _row_bytes(columns: Mapping[str, pa.Array]) -> Numbers | int:
    texts = (values for values in columns.values() if values.type in (BYTES, TEXT))
    lengths: Numbers | int = sum(pc.binary_length(values).fill_null(0).to_numpy() for values in texts)
    return lengths + sum(len(name) + _COPIED_CELL_BYTES for name in columns)
