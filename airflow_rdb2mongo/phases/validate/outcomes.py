"""What becomes of rows by themselves and by those below them: rejections, pivots' keys, limits and inner joins."""

from dataclasses import dataclass, field

import numpy as np

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.outputs import RowOutcome
from airflow_rdb2mongo.columns.fragments import Mask, Numbers, starts
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.phases.validate.blanks import BlankFinding, blank_findings
from airflow_rdb2mongo.phases.validate.pivots import pivot_keys, unusable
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


def on_their_own(chunk: Chunk, node: TableNode, row_outcomes: dict[str, RowOutcomes]) -> RowOutcomes:
    own = row_outcomes[node.path] = RowOutcomes(np.zeros(chunk.size(node), np.int8))
    validated = chunk.validation(node)
    for found in validated.found:
        if found.action in (Action.REJECTED, Action.FAILED):
            own.set_aside(f"{node.fields[found.position].name} fails {found.rule}", found.rows)
    if validated.dropped is not None:
        own.of[validated.dropped] = RowOutcome.LEFT_OUT
    for child in node.children:
        below = on_their_own(chunk, child, row_outcomes)
        link, (groups, slots) = child.joined, chunk.grouping(child)
        applies = chunk.applies(child)
        if link.limit is not None:
            before = starts(below.of == RowOutcome.MIGRATED)
            below.of[before[:-1] - np.repeat(before[groups[:-1]], np.diff(groups)) >= link.limit] = RowOutcome.LEFT_OUT
        if link.inner:
            unmatched = applies & ~_any_in_group(below.of == RowOutcome.MIGRATED, groups)[slots]
            # Where the match exists and was rejected, mending it brings this row in too: it is set aside, not left out.
            rejected = _any_in_group(below.of == RowOutcome.SET_ASIDE, groups)[slots]
            own.set_aside(
                f'its inner-joined rows of "{child.table.name}" were set aside', np.flatnonzero(unmatched & rejected)
            )
            own.of[unmatched & ~rejected] = RowOutcome.LEFT_OUT
        elif link.traits.is_merged:
            lacking = np.flatnonzero(applies & ~_any_in_group(below.of == RowOutcome.MIGRATED, groups)[slots])
            for finding in blank_findings(chunk, child) if len(lacking) else ():
                own.blanks.append((finding, lacking))
                if finding.action in (Action.REJECTED, Action.FAILED):
                    own.set_aside(finding.reason, lacking)
    if node.link and node.link.key:
        keys = pivot_keys(chunk, node, lambda merged: row_outcomes[merged.path].of)
        own.set_aside(f"{'.'.join(node.link.key)} cannot be a field's name", np.flatnonzero(unusable(keys)))
    return own


def _any_in_group(rows: Mask, groups: Numbers) -> Mask:
    return np.diff(starts(rows)[groups]) > 0
