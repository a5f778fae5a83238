"""Measure each table's size and fan-out (how many of its rows one parent has), reading a limited number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from airflow_rdb2mongo.columns.schema import Column, Table
from airflow_rdb2mongo.results import plural
from airflow_rdb2mongo.sources import profiling
from airflow_rdb2mongo.sources.profiling import FanOut, Join
from airflow_rdb2mongo.sources.source import Source

SAMPLE_ROWS = 1_000
_SAMPLE_BYTES = 16 << 20
# For reading children whole, over the whole database. One table may take a third of what is left.
BUDGET_ROWS = 1_500_000
_WHOLE_BYTES = 256 << 20
_SCATTERED_ROWS = 20_000
TEXT_ROWS = 10_000


@dataclass(frozen=True)
class Size:
    rows: int
    is_exact: bool
    mean_bytes: int
    most_bytes: int

    def __str__(self) -> str:
        count = plural(self.rows, "row")
        return count if self.is_exact else f"about {count}" if self.rows > SAMPLE_ROWS else f"at least {count}"


@dataclass(frozen=True)
class FanOutSample:
    seen: FanOut
    # Every row was read.
    is_whole: bool
    # Only the first rows were read, or the sample cannot explain the table's size: a large parent may be unseen.
    may_miss_parents: bool = False

    def __str__(self) -> str:
        seen = self.seen
        if not seen.rows:
            return "no rows yet"
        return (
            f"{'all' if self.is_whole else 'a sample of'} {plural(seen.rows, 'row')}: {seen.rows / seen.values:.1f} "
            f"a parent, at most {seen.most_rows:,} and {seen.most_bytes:,} bytes"
        )


class Profiler:
    def __init__(self, source: Source, is_mysql: bool) -> None:
        self.source, self.is_mysql = source, is_mysql
        self._sizes: dict[str, Size] = {}
        self._budget = BUDGET_ROWS

    def size(self, table: Table) -> Size:
        """The dictionary's estimate may be stale or missing, so the first rows are counted."""
        if table.name not in self._sizes:
            limit = _rows_within(_SAMPLE_BYTES, table.estimated_row_bytes, SAMPLE_ROWS)
            rows, mean, most = profiling.row_sizes(self.source, table, limit)
            is_exact = rows < limit
            self._sizes[table.name] = Size(rows if is_exact else max(rows, table.estimated_rows), is_exact, mean, most)
        return self._sizes[table.name]

    def changes_unlogged(self, table: Table) -> bool:
        """A delete elsewhere acts on its rows, and the binlog does not name them. Sync then rescans their copies."""
        return self.is_mysql and bool(table.foreign_keys) and profiling.has_delete_action(self.source, table)

    def beyond_ascii(self, table: Table, columns: Sequence[Column]) -> tuple[list[set[bytes]], bool]:
        """Each column's distinct non-ASCII values in the oldest and newest rows, and whether it has no others."""
        size = self.size(table)
        limit = _rows_within(_SAMPLE_BYTES, size.mean_bytes, TEXT_ROWS)
        has_all_rows = size.is_exact and size.rows <= limit
        rows = profiling.beyond_ascii(self.source, table, columns, limit, last=False)
        if not has_all_rows and any(index.primary and index.ordered for index in table.indexes):
            rows += profiling.beyond_ascii(self.source, table, columns, limit, last=True)
        values = [{value for row in rows if (value := row[at]) and not value.isascii()} for at in range(len(columns))]
        return values, has_all_rows and size.most_bytes < profiling.TEXT_BYTES

    def first_fan_out(self, join: Join, where: str = "TRUE") -> FanOut:
        limit = _rows_within(_SAMPLE_BYTES, self.size(join.child).mean_bytes, SAMPLE_ROWS)
        return profiling.first_fan_out(self.source, join, limit, where)

    def fan_out(self, join: Join) -> FanOutSample:
        size = self.size(join.child)
        limit = _rows_within(_WHOLE_BYTES, size.mean_bytes, max(self._budget // 3, 2 * SAMPLE_ROWS))
        if size.rows < limit:
            first = profiling.first_fan_out(self.source, join, limit)
            self._budget -= first.rows
            self._sizes[join.child.name] = size = replace(size, rows=first.rows, is_exact=first.rows < limit)
            if size.is_exact:
                return FanOutSample(first, is_whole=True)
        else:
            first = self.first_fan_out(join)
        if not starts_an_index(join):
            return FanOutSample(first, is_whole=False, may_miss_parents=True)
        limit = _rows_within(_WHOLE_BYTES, size.mean_bytes, _SCATTERED_ROWS)
        scattered = profiling.spread_fan_out(self.source, join, limit)
        # Far more rows than the sample accounts for: a few parents that it missed have them.
        unexplained = size.rows * scattered.values > 1.5 * scattered.rows * self.size(join.parent).rows
        both = FanOut(
            first.rows + scattered.rows,
            first.values + scattered.values,
            max(first.most_rows, scattered.most_rows),
            max(first.most_bytes, scattered.most_bytes),
            first.nulls,
            first.dangling + scattered.dangling,
            first.zeros + scattered.zeros,
        )
        return FanOutSample(both, is_whole=False, may_miss_parents=unexplained or scattered.rows == limit)


def starts_an_index(join: Join) -> bool:
    names = {column.name for column in join.columns}
    return any(index.ordered and set(index.columns[: len(names)]) == names for index in join.child.indexes)


def _rows_within(budget_bytes: int, row_bytes: int, most: int) -> int:
    return min(most, max(20, budget_bytes // max(row_bytes, 1)))
