"""Read documents back and compare their md5, a batch at a time."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from threading import Thread

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns import bson_bytes, encoder
from airflow_rdb2mongo.columns.fragments import Mask, mask
from airflow_rdb2mongo.targets.mongo.documents import MongoDocuments, batches
from airflow_rdb2mongo.targets.mongo.ids import id_order


class CheckedDocuments(MongoDocuments):
    def differing(self, ids: pa.Array, bson: pa.Array) -> Mask:
        """From the first batch that differs, each document is compared."""
        rows, wrong = np.arange(len(ids)), np.zeros(len(ids), bool)
        if (order := id_order(ids)) is not None:
            rows, ids, bson = rows[order], ids.take(order), bson.take(order)
        if (start := _first_unequal_batch(self, ids, bson)) is not None:
            # An md5 covers the `_id`, so finding it among those stored is enough.
            stored = pa.array(map(bson_bytes.md5, self.read(ids[start:])), bson_bytes.DIGEST)
            wrong[rows[start:]] = ~mask(pc.is_in(bson_bytes.digests(bson[start:], bson_bytes.md5), stored))
        return wrong


def _first_unequal_batch(documents: MongoDocuments, ids: pa.Array, bson: pa.Array) -> int | None:
    """MongoDB gives a request one core, and finds a document hardly faster than it inserts one. So two threads ask."""

    def first_among(some: list[tuple[int, pa.Array]]) -> int | None:
        for start, expected in some:
            wanted = bson_bytes.md5(encoder.array_of(encoder.Values(len(expected), encoder.DOCUMENT, [expected])))
            if bson_bytes.md5(documents.read_array(ids.slice(start, len(expected)))) != wanted:
                return start
        return None

    every = list(batches(bson))
    if len(every) < 2:
        return first_among(every)
    odd = _in_background(partial(first_among, every[1::2]))
    return min((start for start in (first_among(every[::2]), odd.result()) if start is not None), default=None)


def _in_background(work: Callable[[], int | None]) -> Future[int | None]:
    """An executor's threads are waited for at exit, so a stalled read would hold up Ctrl-C."""
    outcome = Future[int | None]()

    def run_work() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run_work, daemon=True).start()
    return outcome
