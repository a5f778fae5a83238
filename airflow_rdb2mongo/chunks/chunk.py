"""A chunk on its way through the phases: a range of rows, and the output of each phase that it has passed."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.chunks.outputs import Cleaned, Extracted, Nested, RowOutcome, Validated
from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.fragments import Mask, Numbers
from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.layout.groups import GROUP_SIZE
from airflow_rdb2mongo.layout.model import Collection, TableNode
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.sources.dialect import Bound

_UNCHANGED = Validated()


@dataclass(frozen=True)
class Span:
    """A chunk's bounds: from `low` up to, and not including, `high`. None is an open end."""

    collection: str
    path: str
    number: int
    low: Bound | None
    high: Bound | None
    # As planning found it, which spares the load reading it again.
    record: ChunkRecord | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Chunk:
    collection: Collection
    span: Span
    # When its rows were read. A later reading sorts after an earlier one.
    reading: str
    # By path. A node in which validate changed and found nothing is not in `validated`.
    extracted: dict[str, Extracted] = field(default_factory=dict)
    validated: dict[str, Validated] = field(default_factory=dict)
    after_clean: Cleaned | None = None
    after_nest: Nested | None = None
    # In a dry run, else="fail" is counted like a rejection.
    dry: bool = False

    @property
    def cleaned(self) -> Cleaned:
        assert self.after_clean is not None
        return self.after_clean

    @property
    def nested(self) -> Nested:
        assert self.after_nest is not None
        return self.after_nest

    @property
    def top(self) -> TableNode:
        return self.collection.lineage(self.span.path)[-1]

    @property
    def is_orphan_scan(self) -> bool:
        """An orphan scan goes over an embedded table for the rows that no parent leads to. It makes no documents."""
        return self.span.path != self.collection.root.path

    @property
    def others(self) -> list[TableNode]:
        """The nodes of other collections that were read with it: see `TableNode.homes`."""
        listed = (other for node in self.top.walk() for other in (node.homes if self.is_orphan_scan else node.targets))
        return [other for other in listed if other.path in self.extracted]

    @property
    def audit_rows(self) -> tuple[pa.Array, pa.Array, pa.Array]:
        assert self.nested.audit_rows is not None
        return self.nested.audit_rows

    @property
    def rows_examined(self) -> int:
        """Those read, those that a `where` kept out, and those that an orphan scan counted."""
        counted = sum(rows.unread + (rows.total or 0) for rows in self.extracted.values())
        return counted + sum(map(self.stands_for, self.top.walk()))

    def stands_for(self, node: TableNode, rows: Numbers | None = None) -> int:
        """How many of the table's rows these are, or all that were read. A group stands for all that have its value."""
        if not (node.is_grouped or node.total):
            return self.size(node) if rows is None else len(rows)
        sizes = self.raw(node, GROUP_SIZE).to_numpy()
        return int((sizes if rows is None else sizes[rows]).sum())

    def covered(self, node: TableNode) -> int:
        """The table's rows in this chunk, read or not."""
        return self.stands_for(node) + self.extracted[node.path].unread

    def size(self, node: TableNode) -> int:
        return len(self.raw(node, node.total or node.columns[0]))

    def raw(self, node: TableNode, column: Column) -> pa.Array:
        return self.extracted[node.path].columns[column.name]

    def grouping(self, node: TableNode) -> tuple[Numbers, Numbers]:
        """The `groups` and `slots` of a node that was read below a parent."""
        rows = self.extracted[node.path]
        assert rows.groups is not None and rows.slots is not None
        return rows.groups, rows.slots

    def applies(self, node: TableNode) -> Mask:
        """For each of the parent's rows, whether the node's `when` holds there."""
        applies, skipped = np.ones(len(self.grouping(node)[1]), bool), self.extracted[node.path].skipped
        if skipped is not None:
            applies[skipped] = False
        return applies

    def validation(self, node: TableNode) -> Validated:
        return self.validated.get(node.path, _UNCHANGED)

    def cells(self, node: TableNode, position: int) -> Cells:
        """A field's values after its rules."""
        column, values = node.fields[position].column, self.validation(node).values
        return Cells(self.raw(node, column)) if column and position not in values else values[position]

    def outcomes(self, node: TableNode) -> Numbers:
        return self.cleaned.outcomes[node.path]

    def migrated(self, node: TableNode) -> Numbers:
        return np.flatnonzero(self.outcomes(node) == RowOutcome.MIGRATED.value)
