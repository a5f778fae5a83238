"""What becomes of each row of a chunk: rejections, inner joins and limits, and what they mean for the rows below."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from airflow_rdb2mongo.columns.pieces import Mask, Numbers, mask, starts
from airflow_rdb2mongo.layout.model import Use
from airflow_rdb2mongo.phases.chunk import Chunk
from airflow_rdb2mongo.rules.verdict import Action


class Fate(IntEnum):
    """A row that meets several fates, under several parents, is accounted under the first."""

    MIGRATED = 0
    SET_ASIDE = 1
    LEFT_OUT = 2
    UNREFERENCED = 3


@dataclass
class Fates:
    """`reasons` has the rows to which each reason for setting aside applies. Of several, the first counts."""

    of: Numbers
    reasons: dict[str, Numbers] = field(default_factory=dict)

    def set_aside(self, reason: str, rows: Numbers) -> None:
        if len(rows):
            self.reasons[reason] = np.union1d(self.reasons[reason], rows) if reason in self.reasons else rows
            self.of[rows] = np.maximum(self.of[rows], Fate.SET_ASIDE)

    def by_reason(self) -> dict[str, Numbers]:
        unexplained, explained = self.of == Fate.SET_ASIDE, {}
        for reason, rows in self.reasons.items():
            rows = rows[unexplained[rows]]
            unexplained[rows] = False
            if len(rows):
                explained[reason] = rows
        return explained


def decide(chunk: Chunk) -> dict[str, Fates]:
    fates: dict[str, Fates] = {}
    top = chunk.top
    own = _on_their_own(chunk, top, fates)
    for (reason,), rows in chunk.each(top, "refused"):
        own.set_aside(reason, rows.to_numpy())
    if chunk.is_sweep:
        _without_parent(chunk, own)
    _hand_down(chunk, top, fates)
    return fates


def _on_their_own(chunk: Chunk, use: Use, fates: dict[str, Fates]) -> Fates:
    own = fates[use.path] = Fates(np.zeros(chunk.size(use), np.int8))
    for (number, action, rule), rows in chunk.each(use, "found"):
        if action in (Action.REJECTED, Action.FAILED):
            own.set_aside(f"{use.fields[int(number)].name} fails {rule}", rows.to_numpy())
    if use.functions:
        own.of[chunk.numbers(use, "dropped")] = Fate.LEFT_OUT
    for child in use.children:
        below = _on_their_own(chunk, child, fates)
        link, groups, slots = child.joined, chunk.numbers(child, "groups"), chunk.numbers(child, "slot")
        if link.limit is not None:
            before = starts(below.of == Fate.MIGRATED)
            below.of[before[:-1] - np.repeat(before[groups[:-1]], np.diff(groups)) >= link.limit] = Fate.LEFT_OUT
        if link.inner:
            unmatched = ~_any_in_group(below.of == Fate.MIGRATED, groups)[slots]
            # Where the match exists and was rejected, mending it brings this row in too: it is kept, not dropped.
            rejected = _any_in_group(below.of == Fate.SET_ASIDE, groups)[slots]
            own.set_aside(
                f'its inner-joined rows of "{child.table.name}" were set aside', np.flatnonzero(unmatched & rejected)
            )
            own.of[unmatched & ~rejected] = Fate.LEFT_OUT
    return own


def _any_in_group(rows: Mask, groups: Numbers) -> Mask:
    return np.diff(starts(rows)[groups]) > 0


def _without_parent(chunk: Chunk, own: Fates) -> None:
    use, link = chunk.top, chunk.top.joined
    if link.inner or link.stands_alone:
        np.maximum(own.of, Fate.LEFT_OUT if link.inner else Fate.UNREFERENCED, out=own.of)
        return
    keyless = np.any([mask(chunk.raw(use, column).is_null()) for column in link.columns], axis=0)
    parent, rules = chunk.collection.lineage(use.path)[-2], own.reasons
    own.reasons = {}
    own.set_aside(f"no parent: {', '.join(column.name for column in link.columns)} is NULL", np.flatnonzero(keyless))
    own.set_aside(f'orphan: its parent is not in "{parent.table.name}"', np.flatnonzero(~keyless))
    own.reasons |= rules


def _hand_down(chunk: Chunk, use: Use, fates: dict[str, Fates]) -> None:
    parents = fates[use.path].of
    for child in use.children:
        if parents.any():
            own, groups, slots = fates[child.path], chunk.numbers(child, "groups"), chunk.numbers(child, "slot")
            best = np.full(len(groups) - 1, Fate.UNREFERENCED, np.int8)
            np.minimum.at(best, slots, parents)
            inherited = np.repeat(best, np.diff(groups))
            if child.joined.lookup:
                # There is nothing wrong with a product whose only order was set aside.
                inherited[(inherited == Fate.SET_ASIDE) & (own.of == Fate.MIGRATED)] = Fate.LEFT_OUT
            own.set_aside("its parent was set aside", np.flatnonzero(inherited == Fate.SET_ASIDE))
            np.maximum(own.of, inherited, out=own.of)
        _hand_down(chunk, child, fates)
