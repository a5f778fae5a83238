"""Compare what MongoDB holds with what was built."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from threading import Thread

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns import encoder
from airflow_rdb2mongo.columns.fragments import Mask, Numbers, mask
from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.results import MAX_LISTED, Problem
from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.targets.mongo.documents import Documents, batches
from airflow_rdb2mongo.ledger.format import Codec
from airflow_rdb2mongo.targets.mongo.ids import id_order

PROBLEM = Codec(Problem, "kind message key field")
SOMEONE_ELSE = "Someone else did this after it was verified; --repair overwrites it."


@dataclass(frozen=True)
class Built:
    """A chunk's documents."""

    ids: pa.Array
    bson: pa.Array
    digest: pa.Array
    # Under each embedded table's key, how many of its rows each document holds.
    rows: dict[str, Numbers]

    @staticmethod
    def of(chunk: Chunk) -> "Built":
        ids, bson, digest = (chunk.data["documents", name] for name in ("id", "bson", "digest"))
        rows = {name[2]: counts.to_numpy() for name, counts in chunk.data.items() if name[:2] == ("documents", "rows")}
        return Built(ids, bson, digest, rows)

    def __len__(self) -> int:
        return len(self.ids)

    def filter(self, rows: Mask) -> "Built":
        return self if rows.all() else self.take(np.flatnonzero(rows))

    def take(self, rows: Numbers) -> "Built":
        counts = {key: each[rows] for key, each in self.rows.items()}
        return Built(self.ids.take(rows), self.bson.take(rows), self.digest.take(rows), counts)


def differing(documents: Documents, built: Built, among: Mask) -> Mask:
    """Read documents back, and compare each batch's md5. From the first that differs, each document's."""
    rows, wrong = np.flatnonzero(among), np.zeros(len(among), bool)
    part = built.filter(among)
    if (order := id_order(part.ids)) is not None:
        rows, part = rows[order], part.take(order)
    if (start := _first_unequal_batch(documents, part)) is not None:
        # An md5 covers the `_id`, so finding it among those stored is enough.
        stored = pa.array(map(bson_bytes.md5, documents.read(part.ids[start:])), bson_bytes.DIGEST)
        wrong[rows[start:]] = ~mask(pc.is_in(bson_bytes.digests(part.bson[start:], bson_bytes.md5), stored))
    return wrong


def _first_unequal_batch(documents: Documents, built: Built) -> int | None:
    """MongoDB gives a request one core, and finds a document hardly faster than it inserts one. So two threads ask."""

    def first_among(some: list[tuple[int, pa.Array]]) -> int | None:
        for start, expected in some:
            wanted = bson_bytes.md5(encoder.array_of(encoder.Values(len(expected), encoder.DOCUMENT, [expected])))
            if bson_bytes.md5(documents.read_array(built.ids.slice(start, len(expected)))) != wanted:
                return start
        return None

    every = list(batches(built.bson))
    if len(every) < 2:
        return first_among(every)
    odd = _in_background(partial(first_among, every[1::2]))
    return min((start for start in (first_among(every[::2]), odd.result()) if start is not None), default=None)


def _in_background(work: Callable[[], int | None]) -> Future[int | None]:
    """An executor's threads are waited for at exit, so a stalled read would hold up Ctrl-C."""
    outcome = Future[int | None]()

    def settle() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=settle, daemon=True).start()
    return outcome


def changed_orphan(key: bytes) -> Problem:
    return Problem("different", f"its row is gone, but the document was changed. {SOMEONE_ELSE}", bson_bytes.show(key))


def describe(documents: Documents, built: Built, rows: Mask, advice: str = "") -> list[Problem]:
    """The first few of these differences, each with its key and field."""
    problems = []
    for row in np.flatnonzero(rows)[:MAX_LISTED]:
        key, stored = bson_bytes.show(built.ids[row].as_py()), next(documents.read(built.ids[row : row + 1]), None)
        if stored is None:
            problems.append(Problem("missing", f"the document is missing. {advice}".strip(), key))
        else:
            field, how = bson_bytes.first_difference(built.bson[row].as_py(), stored)
            problems.append(Problem("different", f'the field "{field}" {how}. {advice}'.strip(), key, field))
    return problems
