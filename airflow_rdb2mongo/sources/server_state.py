"""What is asked of the source's server besides the mapped rows. Each dialect's package has the subclasses."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_rdb2mongo.columns.schema import Column, Table

# How long a replica may take to apply what it had received, or a transaction to end, before it counts.
PATIENCE_SECONDS = 3
_COUNTED_ROWS = 10_000
_COUNTING_SECONDS = 2


@dataclass(frozen=True)
class Finding:
    """What is known to be wrong, and why something more may be."""

    faults: list[str] = field(default_factory=list)
    unknown: str | None = None


class Leftover(NamedTuple):
    """`number` is a count of rows or a next value, and None where the source does not tell."""

    name: str
    number: int | None


@dataclass(frozen=True)
class Leftovers:
    unmapped: list[Leftover]
    history: list[Leftover]
    triggers: list[str]
    routines: list[str]
    next_values: list[Leftover]
    # Tables that only a mapped view reads. What it leaves out of them is in no account.
    under_views: list[str]


class ServerState(ABC):
    # Whether a date may be 0000-00-00, and whether an instant may be one that no calendar has, such as `infinity`.
    has_zero_dates = has_endless_instants = True

    def may_lack_unicode(self, column: Column) -> bool:
        """Whether the column can hold text that has no Unicode form. MySQL's utf8mb4 can: a lone surrogate."""
        return column.charset is not None

    @abstractmethod
    def replication(self) -> Finding:
        """How a server that takes its writes from others falls short of them."""

    @abstractmethod
    def open_transactions(self, tables: Sequence[Table] | None) -> Finding:
        """Those that may have written to these tables, or with None to any."""

    @abstractmethod
    def leftovers(self, mapped: Collection[str]) -> Leftovers:
        """What the database holds besides the rows of the tables and views with these names."""


def open_transaction(connection: object, user: str | None, seconds: int | None) -> str:
    """Its statement is never shown: that holds data."""
    whose = f' (user "{user}")' if user else ""
    age = "" if seconds is None else f" for {seconds:,} s"
    return f"connection {connection}{whose} has had one open{age}: let it commit, or end it"


class RowCounter:
    """Counts small tables exactly for a while, and after that only looks whether each has a row."""

    def __init__(self, number: Callable[[str], int | None]) -> None:
        """`number` runs a query, and gives None where the source refuses it."""
        self._number, self._until = number, time.monotonic() + _COUNTING_SECONDS

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._until

    def rows(self, table: str, estimate: int) -> int | None:
        """`table` is SQL. An estimate may be 0 for a table with rows, and far more for an empty one."""
        limit = _COUNTED_ROWS if self.has_time and estimate < 2 * _COUNTED_ROWS else 1
        found = self._number(f"SELECT COUNT(*) FROM (SELECT 1 FROM {table} LIMIT {limit}) AS counted")
        return max(limit, estimate) if found == limit else found
