"""Convert between cells and exact numbers, and fit decimals into Decimal128.

A decimal whose scale differs from row to row (text made `type="decimal"`, a quotient) is held twice: widened to
`ANY_DECIMAL` for the checks, and as finished Decimal128 values, with their own scales, in `overrides`.
"""

import re
from decimal import Decimal, DecimalException

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from bson.decimal128 import Decimal128

from airflow_rdb2mongo.columns import encoder, exact
from airflow_rdb2mongo.columns.cells import KEPT_AS_TEXT, Cells, Decoded, each_distinct, only, tagged
from airflow_rdb2mongo.columns.exact import DIGITS, Exact
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, Mask, mask, raw_items

ANY_DECIMAL = pa.decimal256(2 * DIGITS, DIGITS)
_FIXED_DIGITS = 41
_NUMBER = re.compile(r"[-+]?([0-9]{1,400}\.?[0-9]{0,400}|\.[0-9]{1,400})([eE][-+]?[0-9]{1,3})?")


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_floating(kind))


def parse(text: pa.Array) -> Exact:
    """Not valid where the text is null or no number."""
    short, scale = mask(pc.less_equal(pc.binary_length(text), 18)), np.zeros(len(text), np.int64)
    plain = short & mask(pc.ascii_is_decimal(text))
    digits = text if plain.all() else only(plain, text)
    if not (plain | mask(text.is_null())).all():
        plain = short & mask(pc.match_substring_regex(text, r"\A-?[0-9]+(\.[0-9]+)?\z"))
        point = pc.find_substring(text, ".").fill_null(-1).to_numpy()
        scale = np.where(plain & (point >= 0), pc.binary_length(text).fill_null(0).to_numpy() - point - 1, 0)
        digits = pc.replace_substring(only(plain, text), ".", "")
    number = Exact(digits.cast(pa.int64()).fill_null(0).to_numpy(), scale, plain)
    others = np.flatnonzero(~plain & mask(text.is_valid()))
    found = {
        row: Decimal(value)
        for row, value in zip(others, text.take(others).to_pylist(), strict=True)
        if _NUMBER.fullmatch(value)
    }
    return number.put(np.array(list(found), np.int64), list(found.values()))


def from_cells(cells: Cells) -> Exact:
    """Integers, booleans and decimals as they are; a double as the shortest decimal that gives it back."""
    values, kind, valid = cells.values, cells.values.type, mask(cells.values.is_valid())
    if pa.types.is_floating(kind):
        return parse(values.cast(TEXT))
    if not pa.types.is_decimal(kind):
        whole = values.cast(pa.int64()) if pa.types.is_boolean(kind) else values
        return Exact(exact.narrowed(whole.fill_null(0).to_numpy()), 0, valid, is_integer=kind != pa.uint64())
    if kind == ANY_DECIMAL and cells.overrides is not None:
        return _from_decimal128(cells)
    words = raw_items(values, f"V{kind.byte_width}").view("<i8").reshape(-1, kind.byte_width // 8)
    fits = (words[:, 1:] == (words[:, :1] >> 63)).all(axis=1)
    long = np.flatnonzero(valid & ~fits)
    number = Exact(exact.narrowed(np.where(valid & fits, words[:, 0], 0)), kind.scale, valid)
    return Exact(number.put(long, values.take(long).to_pylist()).coefficient, kind.scale, valid)


def _from_decimal128(cells: Cells) -> Exact:
    assert cells.overrides is not None
    stored = mask(pc.starts_with(cells.overrides, bytes([encoder.DECIMAL])))
    packed = pc.if_else(stored, cells.overrides, pa.scalar(bytes(17), BYTES)).cast(pa.binary(17))
    words = raw_items(packed, np.dtype([("tag", "u1"), ("low", "<i8"), ("high", "<i8")]))
    scale = encoder.EXPONENT_BIAS - (words["high"] >> 49 & 0x3FFF)
    quick = stored & (words["high"] & (2**49 - 1) == 0) & (words["low"] >= 0) & (scale >= 0)
    coefficient = np.where(quick, np.where(words["high"] < 0, -words["low"], words["low"]), 0)
    others = np.flatnonzero(mask(cells.values.is_valid()) & ~quick)
    values = [value.normalize(exact.WIDE) for value in cells.values.take(others).to_pylist()]
    return Exact(exact.narrowed(coefficient), np.where(quick, scale, 0), quick).put(others, values)


def to_integers(number: Exact, kind: pa.DataType) -> pa.Array:
    """Null where the number has a fraction or is out of range."""
    unit, limit = exact.power_of_ten(number.scale), 2 ** (kind.bit_width - 1)
    whole = number.coefficient // unit if exact.magnitude(unit) > 1 else number.coefficient
    fits = number.valid & (whole * unit == number.coefficient) & (whole >= -limit) & (whole < limit)
    return pa.array(np.where(fits, whole, 0).astype(kind.to_pandas_dtype()), mask=~fits)


def to_doubles(number: Exact) -> tuple[pa.Array, Mask]:
    """The nearest doubles, and the rows where that double, printed, is another number."""
    quick = (abs(number.coefficient) < 10**15) & (number.scales <= 18)
    doubles = np.where(quick, number.coefficient, 0).astype(float) / 10.0 ** np.where(quick, number.scales, 0)
    rows, changed = np.flatnonzero(number.valid & ~quick), np.zeros(len(number), bool)
    for row, value in zip(rows, number.decimals(rows), strict=True):
        doubles[row] = nearest = float(value)
        changed[row] = value not in (Decimal(repr(nearest)), Decimal(f"{nearest:.17g}"), Decimal(nearest))
    return pa.array(doubles, mask=~number.valid), changed


def decimal_type(precision: int, scale: int) -> pa.DataType:
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def fit_decimals(values: pa.Array) -> Decoded:
    """Decimal128 holds 34 digits. A longer value sheds trailing zeros if that is enough, and is text otherwise."""
    kind = values.type
    if kind.precision <= DIGITS:
        return Decoded(Cells(values))
    limit = pa.scalar(Decimal(f"1E{DIGITS - kind.scale}"), kind)
    long = mask(pc.greater_equal(pc.abs(values), limit))
    if not long.any():
        return Decoded(Cells(values))
    overrides = each_distinct(only(long, values), long_decimal, BYTES)
    return Decoded(Cells(values, overrides), {KEPT_AS_TEXT: mask(pc.starts_with(overrides, bytes([encoder.STRING])))})


def long_decimal(value: Decimal) -> bytes:
    try:
        return tagged(Decimal128(value))
    except DecimalException:
        return tagged(format(value, "f"))


def to_decimals(number: Exact) -> Decoded:
    """Null where the number is too large for the column that holds it, or has over 34 places."""
    count, fixed = len(number), isinstance(number.scale, int) and number.scale <= DIGITS
    quick = number.valid & (abs(number.coefficient) < 2**62) & (number.scales <= DIGITS)
    small, rows = np.where(quick, number.coefficient, 0).astype(np.int64), np.flatnonzero(number.valid & ~quick)
    kind = decimal_type(_FIXED_DIGITS + int(number.scale), int(number.scale)) if fixed else ANY_DECIMAL
    long = [value if _fits(value, kind) else None for value in number.decimals(rows)]
    values = pa.nulls(count, kind)
    for scale in np.flatnonzero(np.bincount(number.scales[quick])).tolist():
        unscaled = pa.array(small, mask=~(quick & (number.scales == scale))).cast(pa.decimal128(19, 0))
        same = pa.Array.from_buffers(pa.decimal128(38, scale), count, unscaled.buffers()).cast(kind, safe=False)
        values = same if values.null_count == count else pc.coalesce(values, same)
    if len(rows):
        where = pa.array(number.valid & ~quick)
        values = pc.replace_with_mask(
            values, where, pa.array([value and value.normalize(exact.WIDE) for value in long], kind)
        )
    if fixed:
        return fit_decimals(values) if len(rows) else Decoded(Cells(values))
    high = (small < 0).astype("<u8") << np.uint64(63) | (encoder.EXPONENT_BIAS - number.scales * quick).astype(
        "<u8"
    ) << np.uint64(49)
    overrides = only(quick, encoder.Values(count, encoder.DECIMAL, [abs(small), high]).tagged())
    if len(rows):
        overrides = pc.replace_with_mask(
            overrides, where, pa.array([None if value is None else long_decimal(value) for value in long], BYTES)
        )
    return Decoded(Cells(values, overrides), {KEPT_AS_TEXT: mask(pc.starts_with(overrides, bytes([encoder.STRING])))})


def _fits(value: Decimal, kind: pa.DataType) -> bool:
    return value.adjusted() < kind.precision - kind.scale and exact.places(value.normalize(exact.WIDE)) <= DIGITS


def decimal_text(cells: Cells) -> pa.Array:
    """With each value's own scale, and never an exponent."""
    if cells.values.type == ANY_DECIMAL and cells.overrides is not None:
        number = _from_decimal128(cells)
        return only(number.valid, pa.array([f"{value:f}" for value in number.decimals(np.arange(len(number)))], TEXT))
    text = cells.values.cast(TEXT)
    scientific = mask(pc.match_substring(text, "E"))
    return (
        pc.coalesce(each_distinct(only(scientific, cells.values), "{:f}".format, TEXT), text)
        if scientific.any()
        else text
    )
