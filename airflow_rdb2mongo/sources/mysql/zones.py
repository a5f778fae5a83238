"""The zone for a session that works out views, conditions and generated columns as in the mapping's zone.

Most servers have no tables of named zones. And a TIMESTAMP key is compared by its clock time, so in a zone whose clock
goes back it would lose rows. Another zone then stands in where it gives the same answers. Otherwise we refuse.
"""

import time
from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from itertools import pairwise

from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.layout.clocks import computed_columns, instant_key, joins_across_zones
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.mapping import vocabulary
from airflow_rdb2mongo.sources.mysql import sql
from airflow_rdb2mongo.sources.mysql.connection import Connection

_DAY = 86_400
# A TIMESTAMP's range, in seconds since 1970, with a day to spare for any offset.
_FIRST, _LAST = _DAY, 2**31 - _DAY
# A server's own zone is what its applications see. It is taken for a named one that it has agreed with since 2000.
_RECENT = 946_684_800


class Zones:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # By path: the layout that was last read there, and its zone.
        self._chosen: dict[str, tuple[TableNode, str | None]] = {}

    def for_reading(self, top: TableNode) -> str | None:
        """None is UTC."""
        if (name := top.session_zone) is None:
            return None
        known = vocabulary.zone(name)
        if known and known.utcoffset(None) is not None:
            return _spelled(_offset(known, 0))
        if top.path not in self._chosen or self._chosen[top.path][0] != top:
            self._chosen[top.path] = top, self._choose(top, name)
        if chosen := self._chosen[top.path][1]:
            return chosen
        now = int(time.time())
        return _spelled(_offset(known, now) if known else self._offsets("SYSTEM", [now])[0])

    def _choose(self, top: TableNode, name: str) -> str | None:
        """None where the zone's present offset will do, as it does for NOW()."""
        [(own, system)] = self._connection.rows("SELECT @@global.time_zone, @@system_time_zone")
        # The system's zone has only an abbreviation, which may be the name of another zone, such as EST.
        known = None if (own, name) == ("SYSTEM", system) else vocabulary.zone(name)
        if known and len(_offsets_since(known, _FIRST)) == 1:
            return None
        same = [own] if known is None else [zone for zone in (name, own, "SYSTEM") if self._is(zone, name, known)]
        key = instant_key(top)
        one_offset_is_better = key or any(column.through_clock for node in top.walk() for column in node.columns)
        for zone in same:
            if not one_offset_is_better or len(set(self._offsets(zone, _months(_FIRST)))) == 1:
                return zone
        if (what := self._converter(top)) is None:
            return None
        if same and not key:
            return same[0]
        if key:
            obstacle = f'its clock changes, and so the TIMESTAMP key "{key}" could lose rows'
            cures = ["compare UNIX_TIMESTAMP(column) with a number in a condition, or <omit> a generated column"]
        else:
            obstacle = "the source has no time zone tables, and does not run in that zone"
            cures = ["load the tables with mysql_tzinfo_to_sql (on MariaDB, mariadb-tzinfo-to-sql)"]
        if what.startswith("The view"):
            cures.append("if the view converts no TIMESTAMP, grant SHOW VIEW and SELECT on its tables to let that show")
        offset = _spelled(_offset(known, int(time.time()))) if known else "+08:00"
        cures.append(f'if all the data was written at one offset, give that on <sdb>, such as timezone="{offset}"')
        raise RefusedError(
            f"{what} may depend on the time zone, and cannot be worked out in {name}: {obstacle}. "
            f"To go on, {'; or '.join(cures)}."
        )

    def _is(self, zone: str, name: str, known: tzinfo) -> bool:
        instants = _samples(known, _RECENT)
        found = self._offsets(zone, instants[:1] if zone == name else instants)
        return bool(found) if zone == name else found == [_offset(known, instant) for instant in instants]

    def _offsets(self, zone: str, instants: list[int]) -> list[int]:
        """In seconds, as the server has them. Empty for a zone that it does not know."""
        clocks = [f"'{datetime.fromtimestamp(instant, UTC):%Y-%m-%d %H:%M:%S}'" for instant in instants]
        terms = [f"TIMESTAMPDIFF(SECOND, {at}, CONVERT_TZ({at}, '+00:00', {sql.text(zone)}))" for at in clocks]
        return [int(each) for each in self._connection.rows(f"SELECT CONCAT_WS(' ', {', '.join(terms)})")[0][0].split()]

    def _converter(self, top: TableNode) -> str | None:
        """The first thing that needs the zone's offset at other times than now."""
        from airflow_rdb2mongo.sources.mysql.expressions import Conversions  # sqlglot takes 0.2 s to import

        conversions = Conversions(self._connection)
        for node in top.walk():
            table = node.table
            if joins_across_zones(node):
                return f'The join of "{table.name}", between a TIMESTAMP and another type,'
            if table.is_view and conversions.in_view(table):
                return f'The view "{table.name}"'
            # A group-by's table has only one of the columns that its condition may name.
            whole = conversions.table(table.name) if node.is_grouped else table
            if any(conversions.in_sql(text, [whole]) for text in node.sql_texts):
                return f'The condition on "{table.name}"'
            for column in computed_columns(node):
                if conversions.in_column(whole, column):
                    return f'The generated column "{table.name}.{column.name}"'
        return None


def _offset(zone: tzinfo, instant: int) -> int:
    return (datetime.fromtimestamp(instant, zone).utcoffset() or timedelta()) // timedelta(seconds=1)


def _spelled(offset: int) -> str:
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def _months(start: int) -> list[int]:
    return list(range(start, _LAST, 30 * _DAY))


def _offsets_since(zone: tzinfo, start: int) -> set[int]:
    return {_offset(zone, instant) for instant in _samples(zone, start)}


@cache
def _samples(zone: tzinfo, start: int) -> list[int]:
    """An instant in each month, and those on either side of each change of the zone's clock."""
    found = _months(start)
    for before, after in pairwise(range(start, _LAST, 7 * _DAY)):
        if _offset(zone, before) != _offset(zone, after):
            change = _change(zone, range(before, after + 1))
            found += [change - 1, change]
    return found


def _change(zone: tzinfo, seconds: range) -> int:
    first = _offset(zone, seconds[0])
    return seconds[bisect_left(seconds, True, key=lambda instant: _offset(zone, instant) != first)]
