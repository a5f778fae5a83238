"""BSON for whole columns. Property tests hold it to `bson.encode`, byte for byte."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.fragments import (
    BYTES,
    TEXT,
    Fragment,
    Mask,
    Numbers,
    cut,
    end_to_end,
    join,
    mask,
    offsets_of,
    only_where,
    raw_items,
    sizes,
    starts,
)

DOUBLE, STRING, DOCUMENT, ARRAY, BINARY, OBJECT_ID, BOOL, DATE, NULL = 1, 2, 3, 4, 5, 7, 8, 9, 10
INT32, INT64, DECIMAL = 16, 18, 19
# Not a BSON type: a row whose field is left out.
ABSENT = 0

MAX_DOCUMENT_BYTES = 16 * 2**20
UUID_TYPE = pa.binary(16)
OBJECT_ID_TYPE = pa.binary(12)
EXPONENT_BIAS = 6176


@dataclass(frozen=True)
class Values:
    """One BSON value a row: its type byte (one for all rows, or each row's) and its payload."""

    count: int
    tags: "int | Numbers"
    payload: Sequence[Fragment]

    def tagged(self) -> pa.Array:
        """Each value as its type byte and payload: the form in which ids are kept."""
        return join([self._tag_fragment(), *self.payload], self.count)

    def named(self, name: Fragment) -> list[Fragment]:
        """The fragments of a document element. `name` ends in NUL."""
        if isinstance(self.tags, int) and self.tags == ABSENT:
            return []
        prefix = [self._tag_fragment(), name]
        return [*(prefix if isinstance(self.tags, int) else only_where(self.tags != ABSENT, prefix)), *self.payload]

    def without_nulls(self) -> "Values":
        if isinstance(self.tags, int) and self.tags != NULL:
            return self
        return Values(self.count, np.where(self.each_tag() == NULL, np.uint8(ABSENT), self.each_tag()), self.payload)

    def with_nulls(self) -> "Values":
        """Null where a value is absent, as an array's element cannot be."""
        if isinstance(self.tags, int):
            return nulls(self.count) if self.tags == ABSENT else self
        return Values(self.count, np.where(self.tags == ABSENT, np.uint8(NULL), self.tags), self.payload)

    def each_tag(self) -> Numbers:
        return np.full(self.count, self.tags, np.uint8) if isinstance(self.tags, int) else self.tags

    def take(self, rows: Numbers) -> "Values":
        """Gather rows, each encoded once however often it is taken."""
        tags = self.tags if isinstance(self.tags, int) else self.tags[rows]
        return Values(len(rows), tags, [join(self.payload, self.count).take(rows)])

    def otherwise(self, keep: Mask, other: "Values") -> "Values":
        """These values where `keep`, and the other's elsewhere."""
        if keep.all():
            return self
        payload = [*only_where(keep, self.payload), *only_where(~keep, other.payload)]
        return Values(self.count, np.where(keep, self.each_tag(), other.each_tag()), payload)

    def _tag_fragment(self) -> Fragment:
        return bytes([self.tags]) if isinstance(self.tags, int) else self.tags


def nulls(count: int) -> Values:
    return Values(count, NULL, [])


def from_tagged(tagged: pa.Array) -> Values:
    """The inverse of `Values.tagged`. A null is BSON's null."""
    tagged = tagged.fill_null(bytes([NULL]))
    return Values(len(tagged), tags_of(tagged), [pc.binary_replace_slice(tagged, 0, 1, b"")])


def tags_of(tagged: pa.Array) -> "int | Numbers":
    """One for all the rows, where they agree."""
    tags: Numbers = np.frombuffer(tagged.buffers()[2] or b"", np.uint8)[offsets_of(tagged)[:-1]]
    return int(tags[0]) if len(tags) and (tags == tags[0]).all() else tags


def c_string(name: str) -> bytes:
    return name.encode() + b"\0"


def document(elements: Sequence[Fragment], count: int, tag: int = DOCUMENT) -> Values:
    return Values(count, tag, [(sizes(elements, count) + 5).astype("<i4"), *elements, b"\0"])


def document_of(fields: dict[str, Values], count: int) -> Values:
    return document([fragment for name, values in fields.items() for fragment in values.named(c_string(name))], count)


def arrays(items: Values, offsets: Numbers) -> Values:
    """Array `i` holds the items from `offsets[i]` up to `offsets[i + 1]`."""
    lengths = np.diff(offsets)
    longest = int(lengths.max(initial=1))
    keys = _array_keys(bytes([items.tags]) if isinstance(items.tags, int) else b"", longest.bit_length())
    if len(lengths) == 1:
        keys = keys[: items.count]
    else:
        keys = keys.take(np.arange(items.count) - np.repeat(offsets[:-1], lengths))
    elements = join([keys, *items.payload] if isinstance(items.tags, int) else items.named(keys), items.count)
    return _grouped(elements, offsets, ARRAY)


def objects(names: pa.Array, items: Values, offsets: Numbers) -> Values:
    """As `arrays`, but documents, in which each item has its own name."""
    elements = items.named(join([names.view(BYTES), b"\0"], items.count))
    return _grouped(join(elements or [b""], items.count), offsets, DOCUMENT)


def _grouped(elements: pa.Array, offsets: Numbers, tag: int) -> Values:
    """The elements already lie side by side, so grouping them copies nothing."""
    return document([cut(elements.buffers()[2], offsets_of(elements)[offsets])], len(offsets) - 1, tag)


def array_of(items: Values) -> memoryview:
    """The elements of one array, without its length and its closing NUL."""
    return end_to_end(arrays(items, np.array([0, items.count])).payload[1])


@lru_cache(maxsize=16)
def _array_keys(tag: bytes, bits: int) -> pa.Array:
    digits = pa.array(np.arange(1 << bits)).cast(TEXT).view(BYTES)
    return join([tag, digits, b"\0"], len(digits))


def encode(array: pa.Array) -> Values:
    """An Arrow array as BSON. Timestamps are floored to the millisecond; see `micros`."""
    if array.null_count == len(array):
        return nulls(len(array))
    values = _encode_present(array)
    return values.otherwise(mask(array.is_valid()), nulls(len(array))) if array.null_count else values


def micros(timestamps: pa.Array) -> Values:
    """What `encode` floors away, absent where there is nothing."""
    remainder = (raw_items(timestamps, "<i8") % 1000).astype("<i4")
    present = (remainder != 0) & mask(timestamps.is_valid())
    return Values(len(present), INT32, [remainder]).otherwise(present, Values(len(present), ABSENT, []))


def _encode_present(array: pa.Array) -> Values:
    count, kind = len(array), array.type
    if kind == pa.int32():
        return Values(count, INT32, [raw_items(array, "<i4")])
    if kind == pa.int64():
        return Values(count, INT64, [raw_items(array, "<i8")])
    if kind == pa.uint64():
        items = raw_items(array, "<u8")
        past_int64 = Values(count, DECIMAL, [items, (EXPONENT_BIAS << 49).to_bytes(8, "little")])
        return Values(count, INT64, [items]).otherwise(items < 2**63, past_int64)
    if kind == pa.float64():
        return Values(count, DOUBLE, [raw_items(array, "<f8")])
    if kind == pa.bool_():
        return Values(count, BOOL, [mask(array).view(np.uint8)])
    if pa.types.is_timestamp(kind):
        return Values(count, DATE, [raw_items(array, "<i8") // 1000])
    if kind == pa.date32():
        return Values(count, DATE, [raw_items(array, "<i4").astype("<i8") * 86_400_000])
    if pa.types.is_decimal(kind):
        return _decimals(array)
    if kind == UUID_TYPE:
        return Values(count, BINARY, [b"\x10\0\0\0\x04", raw_items(array, "V16")])
    if kind == OBJECT_ID_TYPE:
        return Values(count, OBJECT_ID, [raw_items(array, "V12")])
    if pa.types.is_large_list(kind):
        return arrays(encode(array.flatten()), starts(array.value_lengths().fill_null(0).to_numpy()))
    if kind not in (BYTES, TEXT):
        raise TypeError(f"no BSON form for {kind}")
    data = cut(array.buffers()[2], offsets_of(array))
    lengths = np.diff(offsets_of(data)).astype("<i4")
    return (
        Values(count, BINARY, [lengths, b"\0", data])
        if kind == BYTES
        else Values(count, STRING, [lengths + 1, data, b"\0"])
    )


def _decimals(array: pa.Array) -> Values:
    """IEEE 754 decimal128, for coefficients of up to 34 digits: a sign, an exponent and a binary coefficient."""
    width = array.type.byte_width
    words = raw_items(array, f"V{width}").view("<u8").reshape(-1, width // 8)
    negative = words[:, -1] >> np.uint64(63)
    low = np.where(negative, -words[:, 0], words[:, 0])
    high = np.where(negative, ~words[:, 1] + (words[:, 0] == 0), words[:, 1])
    high |= negative << np.uint64(63) | np.uint64((EXPONENT_BIAS - array.type.scale) << 49)
    return Values(len(array), DECIMAL, [low, high])
