"""Arrays of `_id` values, each a type byte and payload: queries for them, and their order."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from bson.raw_bson import RawBSONDocument

from airflow_rdb2mongo.columns import encoder
from airflow_rdb2mongo.columns.fragments import Numbers, end_to_end, join

_INTEGERS = {encoder.INT32: "<i4", encoder.INT64: "<i8"}
# The types that sort by their bytes, and how many bytes come before those.
_BYTEWISE = {encoder.STRING: 5, encoder.OBJECT_ID: 1, encoder.BINARY: 1}


def any_of(ids: pa.Array) -> dict[str, Any]:
    return {"_id": listing("$in", ids)}


def around(ids: pa.Array) -> dict[str, Any] | None:
    """A range with these and at most as many others, if there is one: it costs the server less than a list."""
    numbers = _integers(ids)
    if numbers is None or int(numbers.max()) - int(numbers.min()) >= 2 * len(numbers):
        return None
    return {"_id": {"$gte": int(numbers.min()), "$lte": int(numbers.max())}}


def listing(operator: str, ids: pa.Array) -> RawBSONDocument:
    listed = encoder.arrays(encoder.from_tagged(ids), np.array([0, len(ids)]))
    return RawBSONDocument(join(encoder.document_of({operator: listed}, 1).payload, 1)[0].as_py())


def id_order(ids: pa.Array) -> Numbers | None:
    """MongoDB's order, for the usual types; None to keep theirs. Where it is wrong, that costs only time."""
    if (numbers := _integers(ids)) is not None:
        return None if (numbers[:-1] <= numbers[1:]).all() else np.argsort(numbers)
    if (skipped := _BYTEWISE.get(_only_type(ids))) is None:
        return None
    # Numbers sort three times as fast as text, and hashes differ in their first bytes.
    starts = end_to_end(pc.binary_slice(ids, skipped, skipped + 8))
    if len(starts) == 8 * len(ids):
        numbers = np.frombuffer(starts, ">u8").astype(np.uint64)
        if np.diff(numbers[order := np.argsort(numbers)]).all():
            return order
    return np.asarray(pc.sort_indices(pc.binary_replace_slice(ids, 0, skipped, b"")))


def _only_type(ids: pa.Array) -> int:
    tags = encoder.tags_of(ids)
    return tags if isinstance(tags, int) else encoder.ABSENT


def _integers(ids: pa.Array) -> Numbers | None:
    kind = _INTEGERS.get(_only_type(ids))
    return None if kind is None else np.frombuffer(end_to_end(ids), [("tag", "u1"), ("value", kind)])["value"]
