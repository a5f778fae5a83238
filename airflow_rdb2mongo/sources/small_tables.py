"""Which of a mapping's tables are small, asked about all at once. The answer only sizes chunks, so it may be stale."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from airflow_rdb2mongo.columns.schema import Table
from airflow_rdb2mongo.errors import RefusedError

# A small table has fewer rows than this.
SMALL_ROWS = 1000
_TABLES_A_STATEMENT = 250


class SmallTables:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unasked: dict[str, Table] = {}
        self._rows: dict[str, int] = {}

    def expect(self, tables: Iterable[Table]) -> None:
        """An estimate may be far too low, so it only chooses which to ask about."""
        with self._lock:
            for table in tables:
                self._rows.pop(table.name, None)
                if not table.is_view and table.estimated_rows < 2 * SMALL_ROWS:
                    self._unasked[table.name] = table

    def is_small(self, table: Table, count: Callable[[list[Table], int], list[int]]) -> bool:
        """`count` gives the rows of each of some tables, up to a number."""
        with self._lock:
            if table.name in self._unasked:
                asked = [self._unasked.pop(table.name)]
                asked += [self._unasked.pop(name) for name in list(self._unasked)[: _TABLES_A_STATEMENT - 1]]
                with suppress(RefusedError):  # One may be gone. Its own chunk will say so.
                    self._rows.update(zip((each.name for each in asked), count(asked, SMALL_ROWS), strict=True))
        if table.is_view:
            return count([table], SMALL_ROWS)[0] < SMALL_ROWS
        return self.has_fewer(table, SMALL_ROWS)

    def has_fewer(self, table: Table, rows: int) -> bool:
        """As far as is known without asking."""
        return self._rows.get(table.name, SMALL_ROWS) < min(rows, SMALL_ROWS)
