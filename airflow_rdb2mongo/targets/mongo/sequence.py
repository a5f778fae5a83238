"""Many documents that pose as one, which spares the driver an object for each.

It relies on pymongo's private behaviour: the driver sends a write command's documents as an OP_MSG document
sequence, which is just each one's `raw` bytes in a row. pyproject.toml caps its version, and a test pins that.
"""

from collections.abc import ItemsView
from typing import Any

import pyarrow as pa
import pymongo
from bson.raw_bson import RawBSONDocument

from airflow_rdb2mongo.columns.fragments import end_to_end

_TAKES_VIEWS = pymongo.version_tuple >= (4, 18)


class DocumentSequence(RawBSONDocument):
    def __init__(self, documents: pa.Array) -> None:
        view = end_to_end(documents)
        self._bytes, self._count = view if _TAKES_VIEWS else bytes(view), len(documents)

    @property
    def raw(self) -> bytes | memoryview:
        return self._bytes

    def items(self) -> ItemsView[str, Any]:
        """What the driver's debug log shows: no row's contents."""
        return {"documents": self._count}.items()
