"""`<check>` and `else`."""

from datetime import tzinfo
from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns import exact, numbers
from airflow_rdb2mongo.columns.cells import Cells, each_distinct, only
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, Mask, mask
from airflow_rdb2mongo.columns.numbers import decimal_type
from airflow_rdb2mongo.mapping.model import Check
from airflow_rdb2mongo.rules.literals import bound, literal, put_literal
from airflow_rdb2mongo.rules.text import describe, to_text
from airflow_rdb2mongo.rules.verdict import Action, Finding, RuleError, Verdict


def apply_check(check: Check, cells: Cells, zone: tzinfo) -> Verdict:
    verdict = Verdict(cells)
    handled = np.zeros(len(cells), bool)
    for test, text in check.tests:
        rule = f'{test}="{text}"'
        if (test, check.otherwise) == ("required", "null"):  # A null made null is no change.
            continue
        try:
            failing = _failing(test, text, cells, zone) & ~handled
            if check.otherwise in ("clamp", "round"):
                verdict = verdict.then(_mend(test, text, rule, failing, verdict.cells, zone))
            else:
                verdict = verdict.then(fall_back(check.otherwise, check.default, rule, failing, verdict.cells, zone))
        except RuleError as error:
            raise RuleError(f"{rule}: {error}", check.line) from None
        handled |= failing
    tests, kind = dict(check.tests), cells.values.type
    if {"min", "max"} <= tests.keys() and pc.greater(
        *(bound(tests[end], kind, zone, end == "min") for end in ("min", "max"))
    ).as_py():
        raise RuleError("no value lies between min and max", check.line)
    return verdict


def fall_back(otherwise: str, default: str | None, rule: str, failing: Mask, cells: Cells, zone: tzinfo) -> Verdict:
    if otherwise == "null":
        return Verdict(cells.put(failing, None), (Finding(Action.REPLACED, f"{rule}, made null", failing),))
    if otherwise == "default":
        return Verdict(
            put_literal(cells, failing, default or "", zone),
            (Finding(Action.REPLACED, f"{rule}, given the default", failing),),
        )
    return Verdict(cells, (Finding(Action.FAILED if otherwise == "fail" else Action.REJECTED, rule, failing),))


def _failing(test: str, text: str, cells: Cells, zone: tzinfo) -> Mask:
    if test == "required":
        return cells.is_null
    # A value that its type cannot hold, such as 2020-05-00, is null in `values` and so passes no test.
    return ~((mask(_passing(test, text, cells, zone)) & mask(cells.values.is_valid())) | cells.is_null)


def _passing(test: str, text: str, cells: Cells, zone: tzinfo) -> pa.Array:
    values, kind = cells.values, cells.values.type
    numeric = numbers.is_number(kind)
    match test:
        case "regex":
            return pc.match_substring_regex(to_text(cells, zone), _whole(text))
        case "in":
            return pc.is_in(values, pa.array([literal(item.strip(), kind, zone) for item in text.split(",")], kind))
        case "min-length" | "max-length":
            lengths = pc.binary_length(values) if kind == BYTES else pc.utf8_length(to_text(cells, zone))
            return (pc.greater_equal if test == "min-length" else pc.less_equal)(lengths, int(text))
        case "min" | "max" if numeric or pa.types.is_temporal(kind):
            limit = bound(text, kind, zone, lower=test == "min")
            return (pc.greater_equal if test == "min" else pc.less_equal)(values, limit)
        case "scale" if pa.types.is_floating(kind):
            return pc.equal(values, _round_doubles(values, int(text)))
        case "scale" if numeric:
            number = numbers.from_cells(cells)
            return pa.array(number.coefficient % exact.power_of_ten(np.maximum(number.scale - int(text), 0)) == 0)
    cure = ". Give the field a type" if kind == TEXT else ""
    raise RuleError(f"it does not apply to {describe(kind)}{cure}")


def _whole(pattern: str) -> str:
    whole = rf"\A(?:{pattern})\z"
    try:
        for attempt in (pattern, whole):
            pc.match_substring_regex(pa.array([""]), attempt)
    except pa.ArrowInvalid as error:
        raise RuleError(f"{error}. The syntax is RE2's, which has no look-around or back-references") from None
    return whole


def _mend(test: str, text: str, rule: str, failing: Mask, cells: Cells, zone: tzinfo) -> Verdict:
    is_double = pa.types.is_floating(cells.values.type)
    mendable = failing & mask(pc.invert(pc.is_nan(cells.values)) if is_double else cells.values.is_valid())
    if test == "scale":
        mended, how = _round(cells, mendable, int(text)), "rounded"
    else:
        mended, how = (
            put_literal(cells, mendable, text, zone, bound(text, cells.values.type, zone, test == "min")),
            "clamped",
        )
    findings = Finding(Action.REPLACED, f"{rule}, {how}", mendable), Finding(Action.REJECTED, rule, failing & ~mendable)
    return Verdict(mended, findings)


def _round(cells: Cells, rows: Mask, places: int) -> Cells:
    """Halves go away from zero, as in SQL."""
    kind = cells.values.type
    if pa.types.is_floating(kind):
        return cells.put(rows, _round_doubles(cells.values, places))
    if not pa.types.is_decimal(kind) or kind.scale <= places:
        return cells
    # 99.999 needs a digit more once it is 100.00.
    values = (
        cells.values if kind == numbers.ANY_DECIMAL else cells.values.cast(decimal_type(kind.precision + 1, kind.scale))
    )
    if not rows.any():
        return Cells(values, cells.overrides)
    number = numbers.from_cells(cells)
    rounded = numbers.to_decimals(
        exact.round_quotient(number, exact.constant(Decimal(1), len(number)), places, "half")
    ).cells
    # A rounded decimal is stored with the places asked for (26.56); the others keep their scale.
    stored = rounded.encode().tagged()
    overrides = only(rows, stored) if cells.overrides is None else pc.if_else(rows, stored, cells.overrides)
    return Cells(pc.if_else(rows, rounded.values.cast(values.type, safe=False), values), overrides)


def _round_doubles(values: pa.Array, places: int) -> pa.Array:
    """A double is taken as the shortest decimal that gives it back: 2.675 is a half, though its bits are below."""
    doubles, step = values.fill_null(0.0).to_numpy(), Decimal(f"1E-{min(places, 400)}")
    with np.errstate(all="ignore"):
        scaled = abs(doubles) * 10.0 ** min(places, 300)
        clear = (scaled < 1e9) & (abs(scaled % 1 - 0.5) > 1e-5) & (places <= 22)
        quick = pa.array(np.round(doubles, min(places, 22)), mask=mask(values.is_null()))
    slow = each_distinct(
        only(~clear & np.isfinite(doubles), values),
        lambda x: float(Decimal(repr(x)).quantize(step, ROUND_HALF_UP, exact.WIDE)),
        values.type,
    )
    return pc.coalesce(slow, quick)
