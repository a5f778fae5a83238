"""The references in a chunk's documents that lead nowhere."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.outputs import RowOutcome
from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.decoding import as_sent
from airflow_rdb2mongo.columns.fragments import Numbers, starts
from airflow_rdb2mongo.layout.masking import is_plain_number, withheld
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.phases.clean.row_outcomes import outcomes_elsewhere
from airflow_rdb2mongo.phases.validate.outcomes import RowOutcomes


@dataclass(frozen=True)
class Dangling:
    """One reference for each of `parents`. `rows` are the rows that they name, where those exist."""

    reason: str
    parents: Numbers
    rows: Numbers | None = None


def dangling(
    chunk: Chunk, parent: TableNode, node: TableNode, row_outcomes: dict[str, RowOutcomes]
) -> Iterator[Dangling]:
    missing = chunk.extracted[node.path].missing
    if missing is not None and len(parents := missing[row_outcomes[parent.path].of[missing] == RowOutcome.MIGRATED]):
        yield Dangling(f'there is no such row in "{node.table.name}"', parents)
    if node.targets and not chunk.is_orphan_scan:
        there = outcomes_elsewhere(chunk, node, node.targets, row_outcomes)
        for outcome, words in ((RowOutcome.SET_ASIDE, "sets aside"), (RowOutcome.LEFT_OUT, "leaves out")):
            rows = np.flatnonzero((there == outcome) & (row_outcomes[node.path].of == RowOutcome.MIGRATED))
            parents, rows = _pairs(chunk, node, rows, row_outcomes[parent.path])
            if len(rows):
                yield Dangling(f'the collection of "{node.table.name}" {words} that row', parents, rows)


def _pairs(chunk: Chunk, node: TableNode, rows: Numbers, parents: RowOutcomes) -> tuple[Numbers, Numbers]:
    """Each of the rows with each migrated parent that it is under."""
    groups, slots = chunk.grouping(node)
    firsts = np.searchsorted(rows, groups)
    migrated = np.flatnonzero(parents.of == RowOutcome.MIGRATED)
    slots = slots[migrated]
    lengths = np.diff(firsts)[slots]
    positions = np.arange(lengths.sum()) + np.repeat(firsts[slots] - starts(lengths)[:-1], lengths)
    return np.repeat(migrated, lengths), rows[positions]


def lost_pointers(chunk: Chunk, parent: TableNode, node: TableNode, found: Dangling) -> dict[str, Cells] | None:
    """The parents' values, by column. None where the documents have them anyway, or nothing may keep them."""
    link = node.joined
    if not link.is_pointer or _is_secret(chunk, node):
        return None
    stored = {field.column for field in parent.fields if not field.hidden}
    if parent.id and not parent.id.hashed:
        stored.update(parent.id.columns)
    in_reference = node.id.columns if node.id and not node.id.hashed else (node.value,)
    if stored.issuperset(link.parent_columns) or (found.rows is not None and set(in_reference) >= set(link.columns)):
        return None
    return {each.name: as_sent(each, chunk.raw(parent, each).take(found.parents)) for each in link.parent_columns}


def _is_secret(chunk: Chunk, node: TableNode) -> bool:
    """A function may be masking the pointer; or it says something, and would be stored nowhere if it had matched."""
    lineage = chunk.collection.lineage(node.path)
    masked_above, masked = withheld(lineage[:-1]), withheld(lineage)
    return any(
        other in masked_above or (not is_plain_number(other) and (own in masked or own.name in node.omitted))
        for own, other in zip(node.joined.columns, node.joined.parent_columns, strict=True)
    )
