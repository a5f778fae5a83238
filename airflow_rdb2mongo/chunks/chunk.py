"""A chunk on its way through the phases.

Each phase adds named arrays to `data`. Those about one use of a table are named (path, role, ...):

    extract   raw, column     the column as the source sent it, rows of one parent side by side
              groups          where each parent's rows start; the last group is empty
              slot            for each row of the parent, its group
              unread          how many rows a `where` or a NULL group kept out; for a shared use also `unread-keys`
              counted         the source's count of the rows, read or not
              missing         the parent's rows whose pointer is not NULL and matches no row
              total           in a sweep, the source's count of the whole range; `unreached` of them no chunk reads
    validate  value / rare value, n   field n after its rules, unless that is the raw column
              returned / rare returned, name   a column from the user's function; `dropped` has the rows it left out
              found / original, n, action, rule   the rows that a rule acted on, and their values before
    clean     fate            what becomes of each row
              count / mark, label   the row account: numbers, or for a shared use the rows' identities
    nest      refused, reason   root rows whose documents MongoDB would not take; clean then runs again

and the rest are ("reading",), ("kept", ...) from clean, and ("documents", ...) from nest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_rdb2mongo.columns.named_arrays import Bundle
from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.fragments import Numbers
from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.layout.groups import GROUP_SIZE
from airflow_rdb2mongo.layout.model import Collection, Use
from airflow_rdb2mongo.sources.dialect import Bound


@dataclass(frozen=True)
class Span:
    """A chunk's offsets: from `low` up to, and not including, `high`. None is an open end."""

    collection: str
    path: str
    number: int
    low: Bound | None
    high: Bound | None


@dataclass(frozen=True)
class Chunk:
    collection: Collection
    span: Span
    data: Bundle
    # In a dry run, else="fail" is counted like a rejection.
    dry: bool = False

    @property
    def top(self) -> Use:
        return self.collection.lineage(self.span.path)[-1]

    @property
    def is_sweep(self) -> bool:
        """A sweep goes over an embedded table for the rows that no parent leads to. It makes no documents."""
        return self.span.path != self.collection.root.path

    @property
    def others(self) -> list[Use]:
        """The homes and targets that were read. Their arrays are named as those of any use."""
        listed = (other for use in self.top.walk() for other in (use.homes if self.is_sweep else use.targets))
        return [other for other in listed if (other.path, "unread") in self.data]

    @property
    def reading(self) -> str:
        return str(self.data["reading",][0].as_py())

    @property
    def rows_examined(self) -> int:
        """Those read, those that a `where` kept out, and those that a sweep counted."""
        counted = sum(array[0].as_py() for name, array in self.data.items() if name[1:] in (("unread",), ("total",)))
        return int(counted) + sum(map(self.stands_for, self.top.walk()))

    def stands_for(self, use: Use, rows: Numbers | None = None) -> int:
        """How many of the table's rows these are, or all that were read. A group stands for all that have its value."""
        if not use.is_grouped:
            return self.size(use) if rows is None else len(rows)
        sizes = self.raw(use, GROUP_SIZE).to_numpy()
        return int((sizes if rows is None else sizes[rows]).sum())

    def covered(self, use: Use) -> int:
        """The table's rows in this chunk, read or not."""
        return self.stands_for(use) + int(self.numbers(use, "unread")[0])

    def plus(self, added: Bundle) -> "Chunk":
        return replace(self, data=self.data | added)

    def size(self, use: Use) -> int:
        return len(self.raw(use, use.columns[0]))

    def raw(self, use: Use, column: Column) -> pa.Array:
        return self.data[use.path, "raw", column.name]

    def numbers(self, use: Use, role: str) -> Numbers:
        found: Numbers = self.data[use.path, role].to_numpy()
        return found

    def field(self, use: Use, position: int) -> Cells:
        column, values = use.fields[position].column, self.data.get((use.path, "value", str(position)))
        if values is None and column:
            return Cells(self.raw(use, column))
        return Cells(values, self.data.get((use.path, "rare value", str(position))))

    def returned(self, use: Use) -> dict[str, Cells]:
        """The columns that the user's function gave."""
        found = self.each(use, "returned")
        return {name: Cells(values, self.data.get((use.path, "rare returned", name))) for (name,), values in found}

    def each(self, use: Use, role: str) -> Iterator[tuple[tuple[str, ...], pa.Array]]:
        return ((name[2:], array) for name, array in self.data.items() if name[:2] == (use.path, role))


def staged(name: tuple[str, str], cells: Cells, role: str = "value") -> Bundle:
    """Cells as `Chunk.field` and `Chunk.returned` find them again."""
    path, label = name
    return {(path, role, label): cells.values} | (
        {} if cells.rare is None else {(path, f"rare {role}", label): cells.rare}
    )
