"""What becomes of each row of a chunk: rejections, inner joins and limits, and what they mean for the rows below."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import group_numbers, identities
from airflow_rdb2mongo.chunks.outputs import RowOutcome
from airflow_rdb2mongo.columns.fragments import Mask, Numbers, mask, starts
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.phases.validate.blanks import BlankFinding, blank_findings
from airflow_rdb2mongo.rules.verdict import Action


@dataclass
class RowOutcomes:
    """`reasons` has the rows to which each reason for setting aside applies. Of several, the first counts."""

    of: Numbers
    reasons: dict[str, Numbers] = field(default_factory=dict)
    # What the rules of merged tables did about the rows that have no match there.
    blanks: list[tuple[BlankFinding, Numbers]] = field(default_factory=list)

    def set_aside(self, reason: str, rows: Numbers) -> None:
        if len(rows):
            self.reasons[reason] = np.union1d(self.reasons[reason], rows) if reason in self.reasons else rows
            self.of[rows] = np.maximum(self.of[rows], RowOutcome.SET_ASIDE)

    def by_reason(self) -> dict[str, Numbers]:
        unexplained, explained = self.of == RowOutcome.SET_ASIDE, {}
        for reason, rows in self.reasons.items():
            rows = rows[unexplained[rows]]
            unexplained[rows] = False
            if len(rows):
                explained[reason] = rows
        return explained


def decide(chunk: Chunk) -> dict[str, RowOutcomes]:
    row_outcomes: dict[str, RowOutcomes] = {}
    for other in chunk.others:
        _on_their_own(chunk, other, row_outcomes)
        _hand_down(chunk, other, row_outcomes)
    top = chunk.top
    own = _on_their_own(chunk, top, row_outcomes)
    for reason, rows in chunk.after_nest.refused.items() if chunk.after_nest else ():
        own.set_aside(reason, rows)
    if chunk.is_orphan_scan:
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


def _on_their_own(chunk: Chunk, node: TableNode, row_outcomes: dict[str, RowOutcomes]) -> RowOutcomes:
    own = row_outcomes[node.path] = RowOutcomes(np.zeros(chunk.size(node), np.int8))
    validated = chunk.validation(node)
    for found in validated.found:
        if found.action in (Action.REJECTED, Action.FAILED):
            own.set_aside(f"{node.fields[found.position].name} fails {found.rule}", found.rows)
    if validated.dropped is not None:
        own.of[validated.dropped] = RowOutcome.LEFT_OUT
    for child in node.children:
        below = _on_their_own(chunk, child, row_outcomes)
        link, (groups, slots) = child.joined, chunk.grouping(child)
        if link.limit is not None:
            before = starts(below.of == RowOutcome.MIGRATED)
            below.of[before[:-1] - np.repeat(before[groups[:-1]], np.diff(groups)) >= link.limit] = RowOutcome.LEFT_OUT
        if link.inner:
            unmatched = ~_any_in_group(below.of == RowOutcome.MIGRATED, groups)[slots]
            # Where the match exists and was rejected, mending it brings this row in too: it is set aside, not left out.
            rejected = _any_in_group(below.of == RowOutcome.SET_ASIDE, groups)[slots]
            own.set_aside(
                f'its inner-joined rows of "{child.table.name}" were set aside', np.flatnonzero(unmatched & rejected)
            )
            own.of[unmatched & ~rejected] = RowOutcome.LEFT_OUT
        elif link.traits.is_merged:
            lacking = np.flatnonzero(~_any_in_group(below.of == RowOutcome.MIGRATED, groups)[slots])
            for finding in blank_findings(chunk, child) if len(lacking) else ():
                own.blanks.append((finding, lacking))
                if finding.action in (Action.REJECTED, Action.FAILED):
                    own.set_aside(finding.reason, lacking)
    return own


def _any_in_group(rows: Mask, groups: Numbers) -> Mask:
    return np.diff(starts(rows)[groups]) > 0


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
            if child.joined.lookup:
                # There is nothing wrong with a product whose only order was set aside.
                inherited[(inherited == RowOutcome.SET_ASIDE) & (own.of == RowOutcome.MIGRATED)] = RowOutcome.LEFT_OUT
            own.set_aside("its parent was set aside", np.flatnonzero(inherited == RowOutcome.SET_ASIDE))
            if may_be_lost and not child.joined.lookup:
                lost = (inherited == RowOutcome.UNREFERENCED) & ~_is_held(chunk, child, row_outcomes)
                own.set_aside("it is below an orphan, whose own collection does not hold it", np.flatnonzero(lost))
                inherited[lost] = RowOutcome.SET_ASIDE
            np.maximum(own.of, inherited, out=own.of)
        _hand_down(chunk, child, row_outcomes, may_be_lost and not child.joined.lookup)
