"""What becomes of each row of a chunk: its own outcome, and what that means for the rows below it."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import group_numbers, identities
from airflow_rdb2mongo.chunks.outputs import RowOutcome
from airflow_rdb2mongo.columns.fragments import Mask, Numbers, mask
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.phases.validate.outcomes import RowOutcomes, on_their_own


def decide(chunk: Chunk) -> dict[str, RowOutcomes]:
    row_outcomes: dict[str, RowOutcomes] = {}
    for other in chunk.others:
        on_their_own(chunk, other, row_outcomes)
        _hand_down(chunk, other, row_outcomes)
    top = chunk.top
    own = on_their_own(chunk, top, row_outcomes)
    for reason, rows in chunk.after_nest.refused.items() if chunk.after_nest else ():
        own.set_aside(reason, rows)
    if chunk.is_orphan_scan and not top.total:
        _without_parent(chunk, row_outcomes)
    _hand_down(chunk, top, row_outcomes, may_be_lost=chunk.is_orphan_scan)
    return row_outcomes


def outcomes_elsewhere(
    chunk: Chunk, node: TableNode, others: Iterable[TableNode], row_outcomes: dict[str, RowOutcomes]
) -> Numbers:
    """The best that becomes of each of the node's rows in these nodes of other collections."""

    def identify(holder: TableNode, rows: Numbers) -> pa.Array:
        offsets = chunk.extracted[holder.path].groups
        groups = None if node.table.key or offsets is None else group_numbers(offsets)[rows]
        return identities([chunk.raw(holder, column).take(rows) for column in node.key], not node.table.key, groups)

    best = np.full(chunk.size(node), RowOutcome.LEFT_OUT, np.int8)
    holders = [other for other in others if other.path in row_outcomes and _can_hold(other, node)]
    own = identify(node, np.arange(len(best))) if holders else None
    for outcome in (RowOutcome.SET_ASIDE, RowOutcome.MIGRATED):
        for holder in holders:
            held = identify(holder, np.flatnonzero(row_outcomes[holder.path].of <= outcome))
            best[mask(pc.is_in(own, held))] = outcome
    return best


def _can_hold(other: TableNode, node: TableNode) -> bool:
    """A `ref` holds only a row's key, which is not all that an `embed` would."""
    if other.table.name != node.table.name or not set(node.key) <= set(other.columns):
        return False
    return node.is_ref or not other.is_ref


def _is_held(chunk: Chunk, node: TableNode, row_outcomes: dict[str, RowOutcomes]) -> Mask:
    """The rows that another collection has in a document, or lists as set aside."""
    if node.joined.stands_alone:
        return np.ones(chunk.size(node), bool)
    others = (each for home in chunk.others for each in home.walk())
    return outcomes_elsewhere(chunk, node, others, row_outcomes) <= RowOutcome.SET_ASIDE


def _without_parent(chunk: Chunk, row_outcomes: dict[str, RowOutcomes]) -> None:
    node, link, own = chunk.top, chunk.top.joined, row_outcomes[chunk.top.path]
    if link.inner:
        own.of[:] = RowOutcome.LEFT_OUT
        return
    own.of[_is_held(chunk, node, row_outcomes)] = RowOutcome.UNREFERENCED
    keyless = np.any([mask(chunk.raw(node, column).is_null()) for column in link.columns], axis=0)
    parent, rules = chunk.collection.lineage(node.path)[-2], own.reasons
    own.reasons = {}
    own.set_aside(f"no parent: {', '.join(column.name for column in link.columns)} is NULL", np.flatnonzero(keyless))
    own.set_aside(f'orphan: its parent is not in "{parent.table.name}"', np.flatnonzero(~keyless))
    own.reasons |= rules


def _hand_down(chunk: Chunk, node: TableNode, row_outcomes: dict[str, RowOutcomes], may_be_lost: bool = False) -> None:
    """`may_be_lost`: the rows are orphans or belong to orphans, and another collection may hold only the parent."""
    parents = row_outcomes[node.path].of
    for child in node.children:
        if parents.any():
            own, (groups, slots) = row_outcomes[child.path], chunk.grouping(child)
            best = np.full(len(groups) - 1, RowOutcome.UNREFERENCED, np.int8)
            np.minimum.at(best, slots, parents)
            inherited = np.repeat(best, np.diff(groups))
            if not child.joined.is_owned:
                # There is nothing wrong with a product whose only order was set aside.
                inherited[(inherited == RowOutcome.SET_ASIDE) & (own.of == RowOutcome.MIGRATED)] = RowOutcome.LEFT_OUT
            own.set_aside("its parent was set aside", np.flatnonzero(inherited == RowOutcome.SET_ASIDE))
            if may_be_lost and child.joined.is_owned:
                lost = (inherited == RowOutcome.UNREFERENCED) & ~_is_held(chunk, child, row_outcomes)
                own.set_aside("it is below an orphan, whose own collection does not hold it", np.flatnonzero(lost))
                inherited[lost] = RowOutcome.SET_ASIDE
            np.maximum(own.of, inherited, out=own.of)
        _hand_down(chunk, child, row_outcomes, may_be_lost and child.joined.is_owned)
