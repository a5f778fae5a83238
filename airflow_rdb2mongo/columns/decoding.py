"""A column as the source sent it (`raw`), turned into the values that documents hold.

Raw integers, booleans and floating-point numbers are typed Arrow arrays; binary and geometry are bytes; all else is
the server's text. A text column that holds a value with no Unicode form is bytes, and that value is `NOT_UNICODE`
followed by its stored bytes.
"""

from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from decimal import Decimal, DecimalException

import pyarrow as pa
import pyarrow.compute as pc
from bson.decimal128 import Decimal128

from airflow_rdb2mongo.columns import dates, encoder, structured
from airflow_rdb2mongo.columns.cells import Cells, each_distinct, only, tagged
from airflow_rdb2mongo.columns.pieces import BYTES, TEXT, Mask, mask
from airflow_rdb2mongo.columns.schema import Column, Kind

# No UTF-8 text starts with this byte.
NOT_UNICODE = b"\xff"

ZERO_DATE = "zero date made null"
KEPT_AS_TEXT = "kept as text"
KEPT_AS_BYTES = "kept as bytes"

RAW_TYPES = {
    Kind.INT32: pa.int32(),
    Kind.INT64: pa.int64(),
    Kind.UINT64: pa.uint64(),
    Kind.BOOL: pa.bool_(),
    Kind.FLOAT: pa.float64(),
    Kind.DOUBLE: pa.float64(),
    Kind.BINARY: BYTES,
    Kind.GEOMETRY: BYTES,
}
_DECIMAL128_DIGITS = 34


@dataclass(frozen=True)
class Decoded:
    """`corrections` says which rows were not carried as their type would have it, and how."""

    cells: Cells
    corrections: dict[str, Mask] = field(default_factory=dict)


def from_wire(column: Column, sent: pa.Array) -> pa.Array:
    """The raw form of a column of bytes from the driver."""
    if column.kind in RAW_TYPES:
        return sent.cast(RAW_TYPES[column.kind])
    try:
        return sent.cast(TEXT)
    except pa.ArrowInvalid:
        return each_distinct(sent, _mark_if_not_unicode, BYTES)


def _mark_if_not_unicode(value: bytes) -> bytes:
    try:
        value.decode()
    except UnicodeDecodeError:
        return value if value.startswith(NOT_UNICODE) else NOT_UNICODE + value
    return value


def as_sent(column: Column, raw: pa.Array) -> Cells:
    """Raw values as BSON can hold them with nothing interpreted: dates, decimals and JSON stay text."""
    if raw.type != BYTES or column.kind in RAW_TYPES:
        return Cells(raw)
    foreign = mask(pc.starts_with(raw, NOT_UNICODE))
    stored = encoder.encode(pc.binary_replace_slice(raw, 0, 1, b"")).tagged()
    return Cells(only(~foreign, raw).view(TEXT), only(foreign, stored))


def decode(column: Column, raw: pa.Array, zone: tzinfo) -> Decoded:
    match column.kind:
        case Kind.FLOAT:
            # Arrow prints a float32 with the fewest digits that give it back.
            return Decoded(Cells(raw.cast(pa.float32()).cast(TEXT).cast(pa.float64())))
        case Kind.DECIMAL:
            return fit_decimals(raw.cast(decimal_type(column.precision, column.scale)))
        case Kind.DATE | Kind.DATETIME | Kind.INSTANT:
            return _dates(raw, zone if column.kind is Kind.DATETIME else UTC, days=column.kind is Kind.DATE)
        case Kind.GEOMETRY:
            return _structured(each_distinct(raw, structured.from_geometry, BYTES), Cells(raw), KEPT_AS_BYTES)
        case Kind.JSON:
            return _structured(each_distinct(raw, structured.from_json, BYTES), as_sent(column, raw), KEPT_AS_TEXT)
    cells = as_sent(column, raw)
    if column.kind is Kind.SET:
        members = pc.split_pattern(cells.values, ",").cast(pa.large_list(TEXT))
        cells = Cells(pc.if_else(pc.equal(cells.values, ""), pa.scalar([], members.type), members), cells.rare)
    return Decoded(cells, {} if cells.rare is None else {KEPT_AS_BYTES: cells.is_rare})


def decode_key(column: Column, raw: pa.Array, zone: tzinfo) -> Cells:
    """The values for an `_id`, where two different keys must never become one value."""
    if column.holds_micros or column.kind is Kind.SET:
        return as_sent(column, raw)
    decoded = decode(column, raw, zone)
    if ZERO_DATE in decoded.corrections:
        return _or_text(decoded.cells.values, raw, mask(decoded.cells.values.is_null()) & mask(raw.is_valid()))
    return decoded.cells


def decimal_type(precision: int, scale: int) -> pa.DataType:
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def fit_decimals(values: pa.Array) -> Decoded:
    """Decimal128 holds 34 digits. A longer value sheds trailing zeros if that is enough, and is text otherwise."""
    kind = values.type
    if kind.precision <= _DECIMAL128_DIGITS:
        return Decoded(Cells(values))
    limit = pa.scalar(Decimal(f"1E{_DECIMAL128_DIGITS - kind.scale}"), kind)
    long = mask(pc.greater_equal(pc.abs(values), limit))
    if not long.any():
        return Decoded(Cells(values))
    rare = each_distinct(only(long, values), long_decimal, BYTES)
    return Decoded(Cells(values, rare), {KEPT_AS_TEXT: mask(pc.starts_with(rare, bytes([encoder.STRING])))})


def long_decimal(value: Decimal) -> bytes:
    try:
        return tagged(Decimal128(value))
    except DecimalException:
        return tagged(format(value, "f"))


def _dates(raw: pa.Array, zone: tzinfo, days: bool) -> Decoded:
    clock = dates.parse_clock(raw)
    instants = clock.cast(pa.date32()) if days else dates.localise(clock, zone)
    if instants.null_count == raw.null_count:
        return Decoded(Cells(instants))
    zero = mask(pc.equal(pc.utf8_ltrim(raw, "0-:. "), ""))
    impossible = mask(instants.is_null()) & mask(raw.is_valid()) & ~zero
    return Decoded(_or_text(instants, raw, impossible), {ZERO_DATE: zero, KEPT_AS_TEXT: impossible})


def _or_text(values: pa.Array, raw: pa.Array, where: Mask) -> Cells:
    return Cells(values, only(where, encoder.encode(raw).tagged()) if where.any() else None)


def _structured(parsed: pa.Array, sent: Cells, correction: str) -> Decoded:
    unparsed = mask(parsed.is_null()) & ~sent.is_null
    if unparsed.any():
        parsed = pc.if_else(unparsed, sent.encode().tagged(), parsed)
    return Decoded(Cells(pa.nulls(len(parsed)), parsed), {correction: unparsed})
