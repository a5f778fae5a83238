"""`<check>` and `else`."""

from datetime import tzinfo
from decimal import ROUND_HALF_UP, Context, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.cells import Cells, each_distinct, only
from airflow_rdb2mongo.columns.decoding import decimal_type, fit_decimals
from airflow_rdb2mongo.columns.pieces import BYTES, Mask, mask
from airflow_rdb2mongo.mapping.model import Check
from airflow_rdb2mongo.rules.literals import bound, literal
from airflow_rdb2mongo.rules.text import describe, to_text
from airflow_rdb2mongo.rules.verdict import Action, Finding, RuleError, Verdict

_WIDE = Context(prec=400)


def apply_check(check: Check, cells: Cells, zone: tzinfo) -> Verdict:
    verdict = Verdict(cells)
    handled = np.zeros(len(cells), bool)
    for test, text in check.tests:
        rule = f'{test}="{text}"'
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
        return Verdict(
            cells.put(failing, None), (Finding(Action.REPLACED, f"{rule}, made null", failing & ~cells.is_null),)
        )
    if otherwise == "default":
        value = literal(default or "", cells.values.type, zone)
        return Verdict(cells.put(failing, value), (Finding(Action.REPLACED, f"{rule}, given the default", failing),))
    return Verdict(cells, (Finding(Action.FAILED if otherwise == "fail" else Action.REJECTED, rule, failing),))


def _failing(test: str, text: str, cells: Cells, zone: tzinfo) -> Mask:
    if test == "required":
        return cells.is_null
    # A value that its type cannot hold, such as 2020-05-00, is null in `values` and so passes no test.
    return ~(mask(_passing(test, text, cells.values, zone)) | cells.is_null)


def _passing(test: str, text: str, values: pa.Array, zone: tzinfo) -> pa.Array:
    kind = values.type
    numeric = pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_floating(kind)
    match test:
        case "regex":
            return pc.match_substring_regex(to_text(values, zone), _whole(text))
        case "in":
            return pc.is_in(values, pa.array([literal(item.strip(), kind, zone) for item in text.split(",")], kind))
        case "min-length" | "max-length":
            lengths = pc.binary_length(values) if kind == BYTES else pc.utf8_length(to_text(values, zone))
            return (pc.greater_equal if test == "min-length" else pc.less_equal)(lengths, int(text))
        case "min" | "max" if numeric or pa.types.is_temporal(kind):
            limit = bound(text, kind, zone, lower=test == "min")
            return (pc.greater_equal if test == "min" else pc.less_equal)(values, limit)
        case "scale" if numeric:
            return pc.equal(values, _rounded(values, int(text)))
    raise RuleError(f"it does not apply to {describe(kind)}")


def _whole(pattern: str) -> str:
    whole = rf"\A(?:{pattern})\z"
    try:
        for attempt in (pattern, whole):
            pc.match_substring_regex(pa.array([""]), attempt)
    except pa.ArrowInvalid as error:
        raise RuleError(f"{error}. The syntax is RE2's, which has no look-around or back-references") from None
    return whole


def _mend(test: str, text: str, rule: str, failing: Mask, cells: Cells, zone: tzinfo) -> Verdict:
    mendable = failing & mask(cells.values.is_valid())
    if test == "scale":
        mended, how = _round(cells, mendable, int(text)), "rounded"
    else:
        mended, how = cells.put(mendable, bound(text, cells.values.type, zone, lower=test == "min")), "clamped"
    findings = Finding(Action.REPLACED, f"{rule}, {how}", mendable), Finding(Action.REJECTED, rule, failing & ~mendable)
    return Verdict(mended, findings)


def _round(cells: Cells, rows: Mask, places: int) -> Cells:
    if not rows.any():
        return cells
    rounded = _rounded(cells.values, places)
    if not pa.types.is_decimal(rounded.type):
        return cells.put(rows, rounded)
    # A rounded decimal is stored with the places asked for (26.56); the others keep the column's scale.
    stored = fit_decimals(rounded.cast(decimal_type(rounded.type.precision, places))).cells.encode().tagged()
    return Cells(rounded, only(rows, stored) if cells.rare is None else pc.if_else(rows, stored, cells.rare))


def _rounded(values: pa.Array, places: int) -> pa.Array:
    """Halves go away from zero, as in SQL. A double is taken as the shortest decimal that gives it back."""
    kind = values.type
    if pa.types.is_decimal(kind) and kind.scale > places:
        roomy = values.cast(decimal_type(min(kind.precision + 1, 76), kind.scale))
        return pc.round(roomy, places, round_mode="half_towards_infinity")
    if not pa.types.is_floating(kind):
        return values
    numbers = values.fill_null(0.0).to_numpy()
    with np.errstate(all="ignore"):
        settled = (np.round(numbers, places) == numbers) & (places <= 22)
    step = Decimal(f"1E-{min(places, 340)}")
    exact = each_distinct(
        only(~settled, values),
        lambda x: float(Decimal(repr(x)).quantize(step, ROUND_HALF_UP, _WIDE)) if abs(x) < 2**53 else x,
        kind,
    )
    return pc.coalesce(exact, values)
