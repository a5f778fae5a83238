"""Date and time text to instants."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.cells import each_distinct, only
from airflow_rdb2mongo.columns.fragments import Mask, mask

CLOCK = pa.timestamp("us")
INSTANT = pa.timestamp("us", "UTC")
_DAY = 86_400_000_000
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_FIRST, _LAST = ((moment - _EPOCH) // _MICROSECOND for moment in (datetime.min, datetime.max))


def parse_clock(text: pa.Array) -> pa.Array:
    """`YYYY-MM-DD[ hh:mm:ss[.ffffff]]` as a clock reading; null where the calendar has no such day."""
    try:
        clock = text.cast(CLOCK)
    except pa.ArrowInvalid:
        days = only(~mask(pc.ends_with(text, "BC")), pc.utf8_slice_codeunits(text, 0, 10))
        clock = only(mask(each_distinct(days, _is_a_day, pa.bool_())), text).cast(CLOCK)
    before_year_one = mask(pc.less(clock, pa.scalar(datetime.min, CLOCK)))
    return only(~before_year_one, clock) if before_year_one.any() else clock


def _is_a_day(text: str) -> bool:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return False
    return True


def in_utc(text: str) -> str:
    """A date and time that ends in an offset, as a reading of UTC's clock. One outside the calendar stays as it is."""
    try:
        return str(datetime.fromisoformat(text).astimezone(UTC).replace(tzinfo=None))
    except (ValueError, OverflowError):
        return text


def localise(clock: pa.Array, zone: tzinfo) -> pa.Array:
    """Clock readings in a zone as instants: the earlier where the clock repeats, null where it skips."""
    return read_clock(clock, zone)[0]


def read_clock(clock: pa.Array, zone: tzinfo) -> tuple[pa.Array, Mask]:
    """What `localise` gives, and the readings that the clock showed twice.

    Arrow's own `assume_timezone` reads the system's zone files and ignores their rules for the years after 2037.
    """
    repeated = np.zeros(len(clock), bool)
    if zone is UTC:
        return clock.view(INSTANT), repeated
    twice = []

    def offset(micros: int, fold: int) -> int:
        return _micros((_EPOCH + micros * _MICROSECOND).replace(tzinfo=zone, fold=fold).utcoffset())

    def at(micros: int) -> int | None:
        earlier, later = offset(micros, 0), offset(micros, 1)
        if earlier > later:
            twice.append(micros)
        return earlier if earlier >= later else None

    readings = clock.view(pa.int64())
    offsets = _offsets(readings, lambda start: offset(start, 0), lambda end: offset(end, 1), at)
    if twice:
        repeated = mask(pc.is_in(readings, pa.array(twice, pa.int64())))
    return pc.subtract(readings, offsets).view(INSTANT), repeated


def to_clock(instants: pa.Array, zone: tzinfo) -> pa.Array:
    """The inverse of `localise`."""

    def at(micros: int) -> int:
        # No zone changes its clock in the first or last two days of Python's calendar.
        within = min(max(micros, _FIRST + 2 * _DAY), _LAST - 2 * _DAY)
        return _micros((_EPOCH + within * _MICROSECOND).replace(tzinfo=UTC).astimezone(zone).utcoffset())

    micros = instants.view(pa.int64())
    return (micros if zone is UTC else pc.add(micros, _offsets(micros, at, at, at))).view(CLOCK)


def _offsets(
    micros: pa.Array, at_start: Callable[[int], int], at_end: Callable[[int], int], at: Callable[[int], int | None]
) -> pa.Array:
    """One look-up a day, and one a value only on the days when the clock changes."""

    def all_day(day: int) -> int | None:
        first = at_start(day * _DAY)
        return first if first == at_end((day + 1) * _DAY - 1) else None

    offsets = each_distinct(pa.array(micros.fill_null(0).to_numpy() // _DAY), all_day, pa.int64())
    if offsets.null_count:
        offsets = pc.coalesce(offsets, each_distinct(only(mask(offsets.is_null()), micros), at, pa.int64()))
    return offsets


def _micros(offset: timedelta | None) -> int:
    return (offset or timedelta()) // _MICROSECOND
