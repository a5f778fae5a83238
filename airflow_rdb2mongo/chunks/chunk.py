"""A chunk on its way through the phases.

Each phase adds named arrays to `data`. Those about one use of a table are named (path, role, ...):

    extract   raw, column     the column as the source sent it, rows of one parent side by side
              groups          where each parent's rows start; the last group is empty
              slot            for each row of the parent, its group
              unread          how many rows a `where` or a NULL group kept out; for a shared use also `unread-keys`
              counted         the source's count of the rows, read or not
              missing         the parent's rows whose pointer is not NULL and matches no row
              total           an orphan scan's count of the whole range; `unreached` of them no chunk reads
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

from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.fragments import Numbers
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.layout.groups import GROUP_SIZE
from airflow_rdb2mongo.layout.model import Collection, TableNode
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
    data: NamedArrays
    # In a dry run, else="fail" is counted like a rejection.
    dry: bool = False

    @property
    def top(self) -> TableNode:
        return self.collection.lineage(self.span.path)[-1]

    @property
    def is_orphan_scan(self) -> bool:
        """An orphan scan goes over an embedded table for the rows that no parent leads to. It makes no documents."""
        return self.span.path != self.collection.root.path

    @property
    def others(self) -> list[TableNode]:
        """The homes and targets that were read. Their arrays are named as those of any use."""
        listed = (other for node in self.top.walk() for other in (node.homes if self.is_orphan_scan else node.targets))
        return [other for other in listed if (other.path, "unread") in self.data]

    @property
    def reading(self) -> str:
        return str(self.data["reading",][0].as_py())

    @property
    def audit_rows(self) -> tuple[pa.Array, pa.Array, pa.Array]:
        """Their ids, and their BSON in two parts: the fields that are searched, and those that may be large."""
        return self.data["kept", "ids"], self.data["kept", "heads"], self.data["kept", "bodies"]

    @property
    def passed_over(self) -> str:
        """A checksum of the ids of the root rows that gave no document, where rows can move."""
        return str(self.data.get(("documents", "passed over"), [""])[0])

    @property
    def rows_examined(self) -> int:
        """Those read, those that a `where` kept out, and those that an orphan scan counted."""
        counted = sum(array[0].as_py() for name, array in self.data.items() if name[1:] in (("unread",), ("total",)))
        return int(counted) + sum(map(self.stands_for, self.top.walk()))

    def stands_for(self, node: TableNode, rows: Numbers | None = None) -> int:
        """How many of the table's rows these are, or all that were read. A group stands for all that have its value."""
        if not node.is_grouped:
            return self.size(node) if rows is None else len(rows)
        sizes = self.raw(node, GROUP_SIZE).to_numpy()
        return int((sizes if rows is None else sizes[rows]).sum())

    def covered(self, node: TableNode) -> int:
        """The table's rows in this chunk, read or not."""
        return self.stands_for(node) + int(self.numbers(node, "unread")[0])

    def plus(self, added: NamedArrays) -> "Chunk":
        return replace(self, data=self.data | added)

    def size(self, node: TableNode) -> int:
        return len(self.raw(node, node.columns[0]))

    def raw(self, node: TableNode, column: Column) -> pa.Array:
        return self.data[node.path, "raw", column.name]

    def numbers(self, node: TableNode, role: str) -> Numbers:
        found: Numbers = self.data[node.path, role].to_numpy()
        return found

    def field(self, node: TableNode, position: int) -> Cells:
        column, values = node.fields[position].column, self.data.get((node.path, "value", str(position)))
        if values is None and column:
            return Cells(self.raw(node, column))
        return Cells(values, self.data.get((node.path, "rare value", str(position))))

    def returned(self, node: TableNode) -> dict[str, Cells]:
        """The columns that the user's function gave."""
        found = self.each(node, "returned")
        return {name: Cells(values, self.data.get((node.path, "rare returned", name))) for (name,), values in found}

    def each(self, node: TableNode, role: str) -> Iterator[tuple[tuple[str, ...], pa.Array]]:
        return ((name[2:], array) for name, array in self.data.items() if name[:2] == (node.path, role))


def staged(name: tuple[str, str], cells: Cells, role: str = "value") -> NamedArrays:
    """Cells as `Chunk.field` and `Chunk.returned` find them again."""
    path, label = name
    return {(path, role, label): cells.values} | (
        {} if cells.overrides is None else {(path, f"rare {role}", label): cells.overrides}
    )
