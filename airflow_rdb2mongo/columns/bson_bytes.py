"""Look inside BSON bytes without decoding them: a decoder merges types and turns `{$ref, $id}` into a DBRef."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from itertools import pairwise, zip_longest
from typing import Any

import bson
import numpy as np
import pyarrow as pa
import xxhash
from bson import json_util
from bson.codec_options import CodecOptions, DatetimeConversion

from airflow_rdb2mongo.columns.encoder import ARRAY, DOCUMENT, NULL
from airflow_rdb2mongo.columns.fragments import end_to_end, offsets_of

DIGEST = pa.binary(16)
ANY_DATE: CodecOptions[dict[str, Any]] = CodecOptions(datetime_conversion=DatetimeConversion.DATETIME_AUTO)

# For each type byte: its name, the payload's fixed bytes, and whether a leading int32 counts further bytes.
_TYPES = {
    1: ("double", 8, False),
    2: ("string", 4, True),
    3: ("object", 0, True),
    4: ("array", 0, True),
    5: ("binary", 5, True),
    6: ("undefined", 0, False),
    7: ("ObjectId", 12, False),
    8: ("bool", 1, False),
    9: ("date", 8, False),
    10: ("null", 0, False),
    11: ("regex", 0, False),
    12: ("dbPointer", 16, True),
    13: ("javascript", 4, True),
    14: ("symbol", 4, True),
    15: ("javascript", 0, True),
    16: ("int32", 4, False),
    17: ("timestamp", 8, False),
    18: ("int64", 8, False),
    19: ("decimal", 16, False),
    127: ("maxKey", 0, False),
    255: ("minKey", 0, False),
}
_REGEX = 11
# Below this, a copy of a value costs less than a view of it.
_SHORT_BYTES = 1024


def md5(document: bytes | memoryview) -> bytes:
    """What verification compares."""
    return hashlib.md5(document, usedforsecurity=False).digest()


# What the ledger keeps to tell whether a document has changed: md5 would be a quarter of a load's CPU.
digest: Callable[[bytes | memoryview], bytes] = xxhash.xxh3_128_digest


def digests(values: pa.Array, function: Callable[[bytes | memoryview], bytes] = digest) -> pa.Array:
    data, offsets = end_to_end(values), offsets_of(values)
    each: Iterable[bytes | memoryview]
    if len(data) < _SHORT_BYTES * len(values):
        each = map(BytesIO(data).read, np.diff(offsets).tolist())
    else:
        each = (data[start:end] for start, end in pairwise((offsets - offsets[0]).tolist()))
    joined = b"".join(map(function, each))
    return pa.Array.from_buffers(DIGEST, len(values), [None, pa.py_buffer(joined)])


def each_document(data: Any) -> Iterator[bytes]:
    """Of those that lie end to end, as in a cursor's raw batch."""
    at = 0
    while at < len(data):
        yield data[at : (at := at + int.from_bytes(data[at : at + 4], "little"))]


def elements(document: bytes) -> Iterator[tuple[str, bytes]]:
    """Each field's name, and its type byte and payload."""
    at = 4
    while tag := document[at]:
        start = document.index(0, at + 1) + 1
        _, size, counted = _TYPES[tag]
        end = start + size + (int.from_bytes(document[start : start + 4], "little") if counted else 0)
        if tag == _REGEX:
            end = document.index(0, document.index(0, start) + 1) + 1
        yield document[at + 1 : start - 1].decode(errors="replace"), bytes([tag]) + document[start:end]
        at = end


def leading_array(document: bytes | memoryview, name: str) -> memoryview:
    """The elements of an array, without a copy. It must not follow a field that could hold its name."""
    found = re.search(re.escape(bytes([ARRAY]) + name.encode() + b"\0"), document)
    assert found is not None
    start = found.end()
    return memoryview(document)[start + 4 : start + int.from_bytes(document[start : start + 4], "little") - 1]


def id_of(document: bytes) -> bytes:
    return next(value for name, value in elements(document) if name == "_id")


def value_at(document: bytes, path: str) -> bytes:
    """The type byte and payload of a dotted field. One that is absent is null, as it is to a shard key."""
    first, _, rest = path.partition(".")
    value = next((value for name, value in elements(document) if name == first), bytes([NULL]))
    if not rest:
        return value
    return value_at(value[1:], rest) if value[0] == DOCUMENT else bytes([NULL])


def decode(value: bytes) -> Any:
    """A type byte and payload as a Python value."""
    return bson.decode((len(value) + 6).to_bytes(4, "little") + value[:1] + b"\0" + value[1:] + b"\0", ANY_DATE)[""]


def show(value: bytes) -> str:
    """As relaxed extended JSON."""
    return json_util.dumps(decode(value), ensure_ascii=False)


def first_difference(built: bytes, stored: bytes, prefix: str = "") -> tuple[str, str]:
    """The dotted field in which two unequal documents first differ, and how. Values stay out: this is logged."""
    ours, theirs = dict(elements(built)), dict(elements(stored))
    for name, value in ours.items():
        other = theirs.get(name)
        if other is None:
            return prefix + name, "is missing"
        if other[0] != value[0]:
            return prefix + name, f"is {_TYPES[other[0]][0]}, not {_TYPES[value[0]][0]}"
        if other != value:
            nested = value[0] in (DOCUMENT, ARRAY)
            return (
                first_difference(value[1:], other[1:], f"{prefix}{name}.")
                if nested
                else (prefix + name, "has another value")
            )
    for name in theirs:
        if name not in ours:
            return prefix + name, "should not be there"
    moved = next((name for name, other in zip_longest(ours, theirs) if name != other), "")
    return (prefix + moved).rstrip("."), "is out of order"
