"""What `init` asks of tables that are not mapped yet. Every query stops at a LIMIT or reads through an index."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from airflow_rdb2mongo.columns.schema import INTEGERS, Column, Kind, Table
from airflow_rdb2mongo.sources.dialect import Dialect, every
from airflow_rdb2mongo.sources.source import Source

_PROBES = 100
_SPLITS = 32
# As PostgreSQL, MariaDB and MySQL name it.
_ESTIMATE = re.compile(rb'"(?:Plan Rows|rows|rows_examined_per_scan)": ([0-9]+)')
TEXT_BYTES = 4096
_MEASURED_COLUMNS = 200  # A longer sum overruns a server's stack.


@dataclass(frozen=True)
class Join:
    """The child's `columns` hold values of the parent's `parent_columns`."""

    child: Table
    columns: tuple[Column, ...]
    parent: Table
    parent_columns: tuple[Column, ...]


@dataclass(frozen=True)
class FanOut:
    """Some rows of a child, grouped by the value that they refer to. `zeros` are those of `dangling` that hold 0."""

    rows: int
    values: int
    most_rows: int
    most_bytes: int
    nulls: int
    dangling: int
    zeros: int


def row_sizes(source: Source, table: Table, limit: int) -> tuple[int, int, int]:
    """Of the first rows: how many there are, and their mean and greatest size as BSON."""
    rows = f"SELECT {_bytes(source.sql, table)} AS b FROM {source.sql.table(table)} LIMIT {limit}"
    count, mean, most = _numbers(source, f"SELECT COUNT(*), AVG(b), MAX(b) FROM ({rows}) AS s")
    return count, mean, most


def first_fan_out(source: Source, join: Join, limit: int, where: str = "TRUE") -> FanOut:
    return _fan_out(source, join, f"{source.sql.table(join.child)} WHERE {where}", limit)


def spread_fan_out(source: Source, join: Join, limit: int) -> FanOut:
    """All the siblings of rows picked along the child's key, so a parent is met in proportion to its children.

    The join's columns must start an index.
    """
    sql, child = source.sql, join.child
    picks = " UNION ".join(
        f"(SELECT DISTINCT * FROM (SELECT {_values(sql, join)} FROM {sql.table(child)} {clause}) AS p)"
        for clause in _probes(source, join)
    )
    match = every(f"{_name(sql, child, column)} = _rdb2mongo_picks.k{at}" for at, column in enumerate(join.columns))
    return _fan_out(
        source, join, f"({picks}) AS _rdb2mongo_picks {sql.ordered_join} {sql.table(child)} ON {match}", limit
    )


def has_delete_action(source: Source, table: Table) -> bool:
    """MySQL only, whose information_schema may hide a foreign key's actions from a user who can only read."""
    [(_, definition)] = source.raw_rows(f"SHOW CREATE TABLE {source.sql.table(table)}")
    return bool(re.search(rb"ON DELETE (CASCADE|SET NULL)", definition or b""))


def system_offsets(source: Source, instants: Sequence[datetime]) -> list[int]:
    """MySQL only, which names its host's zone by an abbreviation: that zone's seconds east of UTC at each instant."""
    offsets = ", ".join(
        f"TIMESTAMPDIFF(SECOND, {moment}, CONVERT_TZ({moment}, '+00:00', 'SYSTEM'))"
        for moment in (f"'{instant:%Y-%m-%d %H:%M:%S}'" for instant in instants)
    )
    [[listed]] = source.raw_rows(f"SELECT CONCAT_WS(' ', {offsets})")
    return [int(offset) for offset in (listed or b"").split()]


def beyond_ascii(
    source: Source, table: Table, columns: Sequence[Column], limit: int, last: bool
) -> list[tuple[bytes | None, ...]]:
    """MySQL only: how the latin1 values start, as stored, in those of the first or last rows that are not all ASCII."""
    sql, names = source.sql, [f"v{at}" for at in range(len(columns))]
    starts = (f"LEFT({_name(sql, table, column)}, {TEXT_BYTES}) AS v{at}" for at, column in enumerate(columns))
    order = "ORDER BY " + ", ".join(f"{_name(sql, table, column)} DESC" for column in table.key) if last else ""
    joined = f"CONCAT_WS('', {', '.join(names)})"
    return source.raw_rows(
        f"SELECT {', '.join(f'CAST({name} AS BINARY)' for name in names)} "
        f"FROM (SELECT {', '.join(starts)} FROM {sql.table(table)} {order} LIMIT {limit}) AS s "
        f"WHERE LENGTH(CONVERT({joined} USING utf8mb4)) > LENGTH({joined})"
    )


def _probes(source: Source, join: Join) -> list[str]:
    table = join.child
    ordered = [index for index in table.indexes if index.ordered]
    column = table.pick(min(ordered, key=lambda index: not index.primary).columns)[0]
    name = _name(source.sql, table, column)
    if not _is_number(column):
        return [f"ORDER BY {name} {direction} LIMIT {_PROBES}" for direction in ("ASC", "DESC")]
    [ends] = source.raw_rows(f"SELECT MIN({name}), MAX({name}) FROM {source.sql.table(table)}")
    low, high = (int(end or 0) for end in ends)
    starts = [low + (high - low) * step // _PROBES for step in range(_PROBES + 1)]
    if column in join.columns:  # However many rows a parent has, it takes up only one value of this column.
        starts.append(_densest(source, table, name, range(low, high + 1)))
    return [f"WHERE {name} >= {start} ORDER BY {name} LIMIT 2" for start in dict.fromkeys(starts)]


def _densest(source: Source, table: Table, name: str, values: range) -> int:
    """The value that the planner's estimates lead to, going each time into the part with the most rows."""

    def estimate(part: range) -> int:
        rows = f"SELECT 1 FROM {source.sql.table(table)} WHERE {name} BETWEEN {part[0]} AND {part[-1]}"
        found = _ESTIMATE.search(source.raw_rows(f"{source.sql.explain} {rows}")[0][0] or b"")
        return int(found[1]) if found else 0

    while (width := values.stop - values.start) > 1:
        step = -(-width // _SPLITS)
        values = max((values[start : start + step] for start in range(0, width, step)), key=estimate)
    return values.start


def _fan_out(source: Source, join: Join, tables: str, limit: int) -> FanOut:
    sql, keys = source.sql, [f"k{at}" for at in range(len(join.columns))]
    rows = f"SELECT {_values(sql, join)}, {_bytes(sql, join.child)} AS b FROM {tables} LIMIT {limit}"
    groups = f"SELECT {', '.join(keys)}, COUNT(*) AS n, SUM(b) AS b FROM ({rows}) AS s GROUP BY {', '.join(keys)}"
    own = [f"_rdb2mongo_groups.{key}" for key in keys]
    # Unlike a join or EXISTS, a scalar subquery is never planned as a scan of the parent.
    missing = f"({_parent(sql, join, own)} LIMIT 1) IS NULL"
    zero = f"k0 = 0 AND {missing}" if _is_number(join.columns[0]) else "FALSE"
    null = " OR ".join(f"{key} IS NULL" for key in keys)
    sums = ", ".join(f"SUM(CASE WHEN {condition} THEN n END)" for condition in (null, missing, zero))
    count, values, most_rows, most_bytes, nulls, parentless, zeros = _numbers(
        source, f"SELECT SUM(n), COUNT(*), MAX(n), MAX(b), {sums} FROM ({groups}) AS _rdb2mongo_groups"
    )
    return FanOut(count, values, most_rows, most_bytes, nulls, parentless - nulls, zeros)


def _parent(sql: Dialect, join: Join, values: Sequence[str]) -> str:
    pairs = zip(join.parent_columns, values, strict=True)
    match = every(f"{_name(sql, join.parent, column)} = {value}" for column, value in pairs)
    return f"SELECT 1 FROM {sql.table(join.parent)} WHERE {match}"


def _is_number(column: Column) -> bool:
    return column.kind in INTEGERS and column.type_name != "bit"


def _values(sql: Dialect, join: Join) -> str:
    return ", ".join(f"{_name(sql, join.child, column)} AS k{at}" for at, column in enumerate(join.columns))


def _name(sql: Dialect, table: Table, column: Column) -> str:
    return f"{_label(sql, table)}.{sql.quote(column.name)}"


def _label(sql: Dialect, table: Table) -> str:
    return ".".join(map(sql.quote, table.location or (table.name,)))


def _bytes(sql: Dialect, table: Table) -> str:
    """Each field costs its name, a type byte, a terminator, and about eight bytes of value or of length."""
    fixed = sum(len(column.name.encode()) + 10 for column in table.columns) + 10
    varying = [column for column in table.columns if column.is_long or column.kind in (Kind.TEXT, Kind.BINARY)]
    longest = sorted(varying, key=lambda column: not column.is_long)[:_MEASURED_COLUMNS]
    sizes = (sql.size(sql.column(_label(sql, table), column), column) for column in longest)
    return " + ".join([str(fixed), *(f"COALESCE({size}, 0)" for size in sizes)])


def _numbers(source: Source, statement: str) -> list[int]:
    return [round(float(value or 0)) for value in source.raw_rows(statement)[0]]
