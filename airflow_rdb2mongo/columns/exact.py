"""Exact decimal arithmetic on whole columns.

Coefficients are int64 while they safely fit and Python integers otherwise; numpy runs the same code on both.
"""

from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any

import numpy as np

from airflow_rdb2mongo.columns.fragments import Mask, Numbers

DIGITS = 34
_ROOM = 2**62
_QUICK_PLACES = 6
_QUOTIENT = Context(prec=DIGITS)
WIDE = Context(prec=2000)


@dataclass(frozen=True)
class Exact:
    """`coefficient / 10 ** scale` where `valid`. The scale is one int where the types decide it, else each row's."""

    coefficient: Numbers
    scale: "int | Numbers"
    valid: Mask
    is_integer: bool = False

    def __len__(self) -> int:
        return len(self.valid)

    @property
    def scales(self) -> Numbers:
        return np.broadcast_to(self.scale, len(self))

    def at_scale(self, scale: "int | Numbers") -> Numbers:
        """The coefficients at a scale that is at least their own."""
        return _times(self.coefficient, power_of_ten(scale - self.scale))

    def decimals(self, rows: Numbers) -> list[Decimal]:
        pairs = zip(self.coefficient[rows].tolist(), self.scales[rows].tolist(), strict=True)
        return [Decimal(coefficient).scaleb(-scale, WIDE) for coefficient, scale in pairs]

    def put(self, rows: Numbers, values: list[Decimal]) -> "Exact":
        if not len(rows):
            return self
        scales, valid = self.scales.astype(np.int64), self.valid.copy()
        scales[rows], valid[rows] = [places(value) for value in values], True
        new = narrowed(
            np.array([int(v.scaleb(s, WIDE)) for v, s in zip(values, scales[rows].tolist(), strict=True)], object)
        )
        coefficient = self.coefficient.astype(np.result_type(self.coefficient, new))
        coefficient[rows] = new
        return Exact(coefficient, scales, valid)


def places(value: Decimal) -> int:
    return max(-int(value.as_tuple().exponent), 0)


def magnitude(numbers: Any) -> int:
    return max(abs(int(np.max(numbers, initial=0))), abs(int(np.min(numbers, initial=0))))


def narrowed(numbers: Numbers) -> Numbers:
    return numbers.astype(np.int64 if magnitude(numbers) < _ROOM else object, copy=False)


def power_of_ten(exponent: "int | Numbers") -> Numbers:
    exponents = np.atleast_1d(exponent)
    powers: Numbers = narrowed(np.array([10**n for n in range(magnitude(exponents) + 1)], object))[exponents]
    return powers


def _times(left: Numbers, right: Numbers) -> Numbers:
    product: Numbers = (
        left * right if magnitude(left) * magnitude(right) < _ROOM else left.astype(object) * right.astype(object)
    )
    return product


def aligned(left: Exact, right: Exact) -> tuple[Numbers, Numbers, "int | Numbers"]:
    fixed = isinstance(left.scale, int) and isinstance(right.scale, int)
    scale = max(left.scale, right.scale) if fixed else np.maximum(left.scale, right.scale)
    return left.at_scale(scale), right.at_scale(scale), scale


def _result(coefficient: Numbers, scale: "int | Numbers", left: Exact, right: Exact) -> Exact:
    return Exact(narrowed(coefficient), scale, left.valid & right.valid, left.is_integer and right.is_integer)


def add(left: Exact, right: Exact) -> Exact:
    ours, theirs, scale = aligned(left, right)
    return _result(ours + theirs, scale, left, right)


def negate(number: Exact) -> Exact:
    return Exact(-number.coefficient, number.scale, number.valid, number.is_integer)


def multiply(left: Exact, right: Exact) -> Exact:
    return _result(_times(left.coefficient, right.coefficient), left.scale + right.scale, left, right)


def remainder(left: Exact, right: Exact) -> Exact:
    """With the dividend's sign, as in SQL. A zero divisor is the caller's to report."""
    ours, theirs, scale = aligned(left, right)
    return _result(np.sign(ours) * (abs(ours) % abs(_nonzero(theirs))), scale, left, right)


def _nonzero(divisor: Numbers) -> Numbers:
    return np.where(divisor == 0, 1, divisor)


def divide(left: Exact, right: Exact) -> tuple[Exact, Mask]:
    """As Decimal128 divides: exact where that ends, else to 34 digits or places. Gives the rows that were rounded."""
    divisor, valid = _nonzero(right.coefficient), left.valid & right.valid
    scale = np.maximum(left.scales - right.scales, 0)
    dividend = left.at_scale(scale + right.scales)
    for _ in range(_QUICK_PLACES):
        open_ended = valid & (dividend % divisor != 0)
        if not open_ended.any():
            break
        dividend, scale = _times(dividend, np.where(open_ended, 10, 1)), scale + open_ended
    rows = np.flatnonzero(valid & (dividend % divisor != 0))
    exact = Exact(narrowed(dividend // divisor), scale, valid)
    operands = list(zip(left.decimals(rows), right.decimals(rows), strict=True))
    quotients = [_QUOTIENT.divide(a, b) for a, b in operands]
    quotients = [q if places(q) <= DIGITS else q.quantize(Decimal(f"1E-{DIGITS}"), context=WIDE) for q in quotients]
    rounded = np.zeros(len(left), bool)
    rounded[rows] = [WIDE.multiply(quotient, b) != a for quotient, (a, b) in zip(quotients, operands, strict=True)]
    return exact.put(rows, quotients), rounded


def round_quotient(left: Exact, right: Exact, to: int, mode: str) -> Exact:
    """`left / right` to `to` places in one step. `mode` is "half" (away from zero), "floor", "ceil" or "zero"."""
    ours, theirs, _ = aligned(left, right)
    theirs = _nonzero(theirs)
    dividend, divisor = (
        _times(ours * np.sign(theirs), power_of_ten(max(to, 0))),
        _times(abs(theirs), power_of_ten(max(-to, 0))),
    )
    if mode in ("floor", "ceil"):
        whole = dividend // divisor if mode == "floor" else -(-dividend // divisor)
    else:
        whole = np.sign(dividend) * ((abs(dividend) + (divisor // 2 if mode == "half" else 0)) // divisor)
    return Exact(
        narrowed(_times(whole, power_of_ten(max(-to, 0)))), max(to, 0), left.valid & right.valid, mode != "half"
    )


def constant(value: Decimal, count: int, is_integer: bool = False) -> Exact:
    coefficient = narrowed(np.array([int(value.scaleb(places(value), WIDE))], object))
    return Exact(coefficient.repeat(count), places(value), np.ones(count, bool), is_integer)


def choose(where: Mask, left: Exact, right: Exact) -> Exact:
    ours, theirs, scale = aligned(left, right)
    return Exact(
        narrowed(np.where(where, ours, theirs)),
        scale,
        np.where(where, left.valid, right.valid),
        left.is_integer and right.is_integer,
    )
