"""What `init` asks about a column's values. `any_row` may read a whole table; the other queries stop at a LIMIT."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_rdb2mongo.columns.schema import Column, Table
from airflow_rdb2mongo.sources.dialect import Dialect, every
from airflow_rdb2mongo.sources.profiling import Join
from airflow_rdb2mongo.sources.source import Source


@dataclass(frozen=True)
class KeyUse:
    """Some rows of a key/value table: those whose key cannot name a field, and those that repeat a key."""

    rows: int
    odd: int
    repeats: int


def _readable(sql: Dialect, column: Column) -> str:
    """XML turns a double quote into `&quot;`, so a name that no dialect reserves goes without."""
    is_plain = re.fullmatch("([a-z]+_)+(key|name|type)|name|locale", column.name)
    return column.name if is_plain else sql.quote(column.name)


def names_a_field(sql: Dialect, column: Column, is_mysql: bool) -> str:
    """A condition for a mapping. It holds only for text that MongoDB takes as a field's name."""
    name = _readable(sql, column)
    if is_mysql:
        return f"{name} REGEXP '^[^$.[:cntrl:]][^.[:cntrl:]]*$'"
    # An enum has no `~`, nor has text under a collation that ignores case. No text holds NUL.
    plain = name if column.collation == "text default" else f'{name}::text COLLATE "C"'
    return f"{plain} ~ '^[^$.][^.]*$'"


def is_among(sql: Dialect, column: Column, values: Sequence[str], is_mysql: bool) -> str:
    """A condition for a mapping, which people will read."""
    escaped = [value.replace("\\", "\\\\").replace("'", "''") for value in values]
    listed = [f"E'{text}'" if "\\" in text and not is_mysql else f"'{text}'" for text in escaped]
    return _readable(sql, column) + (f" = {listed[0]}" if len(listed) == 1 else f" IN ({', '.join(listed)})")


def is_no_flag(sql: Dialect, column: Column) -> str:
    return f"{sql.quote(column.name)} NOT IN (0, 1)"


def is_no_place(sql: Dialect, column: Column) -> str:
    """MySQL only. A geometry is stored as its SRID and then its WKB, with the longitude first whatever the SRID."""
    name = sql.quote(column.name)
    bare = f"ST_GeomFromWKB(SUBSTRING({name}, 5))"
    on_earth = f"ST_SRID({name}) IN (0, 4326) AND ABS(ST_X({bare})) <= 180 AND ABS(ST_Y({bare})) <= 90"
    return f"{name} IS NOT NULL AND (CASE WHEN ST_GeometryType({name}) = 'POINT' THEN {on_earth} END) IS NOT TRUE"


def any_row(source: Source, table: Table, conditions: Sequence[str]) -> list[bool]:
    """For each condition, whether a row meets it."""
    found = ", ".join(f"MAX(CASE WHEN {condition} THEN 1 END)" for condition in conditions)
    return list(map(bool, source.raw_rows(f"SELECT {found} FROM {source.sql.table(table)}")[0]))


def key_use(source: Source, join: Join, key: Column, is_usable: str, limit: int) -> KeyUse:
    columns = [source.sql.quote(column.name) for column in (*join.columns, key)]
    selected = ", ".join(f"{name} AS k{at}" for at, name in enumerate(columns))
    rows = f"SELECT {selected}, CASE WHEN {is_usable} THEN 0 ELSE 1 END AS odd FROM {source.sql.table(join.child)}"
    grouped = ", ".join(f"k{at}" for at in range(len(columns)))
    groups = f"SELECT COUNT(*) AS n, SUM(odd) AS odd FROM ({rows} LIMIT {limit}) AS s GROUP BY {grouped}"
    [found] = source.raw_rows(f"SELECT SUM(n), SUM(odd), SUM(n - 1) FROM ({groups}) AS g")
    return KeyUse(*(int(value or 0) for value in found))


def class_names(source: Source, table: Table, column: Column, limit: int) -> list[str]:
    """The values in the oldest and newest rows that look like a class's or a table's name. No two are equal."""
    sql = source.sql
    rows = f"SELECT {sql.quote(column.name)} AS v FROM {sql.table(table)}"
    ends = [f"({rows} LIMIT {limit})"]
    if table.key and any(index.primary and index.ordered for index in table.indexes):
        ends.append(f"({rows} ORDER BY {', '.join(f'{sql.quote(key.name)} DESC' for key in table.key)} LIMIT {limit})")
    found = source.raw_rows(f"SELECT DISTINCT v FROM ({' UNION ALL '.join(ends)}) AS s LIMIT 100")
    return sorted(value.decode() for (value,) in found if value and re.fullmatch(rb"[\w:.\\-]{1,100}", value))


def distinct_values(source: Source, table: Table, columns: Sequence[Column], limit: int) -> list[tuple[bytes, ...]]:
    """Of columns that are unique together, in the first rows that have no NULL."""
    names = [source.sql.quote(column.name) for column in columns]
    present = every(f"{name} IS NOT NULL" for name in names)
    rows = source.raw_rows(f"SELECT {', '.join(names)} FROM {source.sql.table(table)} WHERE {present} LIMIT {limit}")
    return [tuple(value or b"" for value in row) for row in rows]
