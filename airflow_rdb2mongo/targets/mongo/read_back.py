"""Read documents back and compare them with what was built, a batch at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns import bson_bytes, encoder
from airflow_rdb2mongo.columns.fragments import Mask, mask
from airflow_rdb2mongo.targets.mongo.documents import MongoDocuments, batches
from airflow_rdb2mongo.targets.mongo.ids import id_order


class CheckedDocuments(MongoDocuments):
    def differing(self, ids: pa.Array, bson: pa.Array) -> Mask:
        """From the first batch that differs, each document's md5 is compared."""
        rows, wrong = np.arange(len(ids)), np.zeros(len(ids), bool)
        if (order := id_order(ids)) is not None:
            rows, ids, bson = rows[order], ids.take(order), bson.take(order)
        if (start := self._first_unequal_batch(ids, bson)) is not None:
            # An md5 covers the `_id`, so finding it among those stored is enough.
            stored = pa.array(map(bson_bytes.md5, self.read(ids[start:])), bson_bytes.DIGEST)
            wrong[rows[start:]] = ~mask(pc.is_in(bson_bytes.digests(bson[start:], bson_bytes.md5), stored))
        return wrong

    def _first_unequal_batch(self, ids: pa.Array, bson: pa.Array) -> int | None:
        """Equal bytes have equal md5s, and comparing them costs a small part of hashing both."""
        for start, expected in batches(bson):
            stored = pa.py_buffer(self.read_array(ids.slice(start, len(expected))))
            wanted = encoder.array_of(encoder.Values(len(expected), encoder.DOCUMENT, [expected]))
            if not stored.equals(pa.py_buffer(wanted)):
                return start
        return None
