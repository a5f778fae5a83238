"""Propose a collection's indexes: the source's, as far as they mean the same, and one for each reference."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from airflow_rdb2mongo.columns.schema import MOMENTS, Column, Kind, TableIndex
from airflow_rdb2mongo.jobs.init.placement import Placement

_MOST_INDEXES = 63  # MongoDB allows 64, with that on _id.
_MOST_KEYS = 32
_ARRAYS = (Kind.SET, Kind.ARRAY)


@dataclass(frozen=True)
class IndexProposal:
    """One with an `obstacle` becomes only a comment. `is_partial`: it is unique, and skips documents with nulls."""

    keys: tuple[str, ...]
    reason: str
    unique: bool = False
    is_partial: bool = False
    is_reference: bool = False
    obstacle: str = ""


def proposals(placement: Placement, paths: Mapping[str, str], has_zero_dates: bool) -> Iterator[IndexProposal]:
    """`paths` has the dotted path of each column that is stored."""
    table = placement.table
    parent_key = placement.embedding.candidate.relation.columns if placement.embedding else ()

    def propose(columns: tuple[Column, ...], reason: str) -> IndexProposal:
        keys = tuple(paths[column.name] for column in columns)
        return IndexProposal(keys, reason, obstacle=_obstacle(columns, keys))

    def is_served(columns: tuple[Column, ...]) -> bool:
        """Whether a query on these needs no index: it goes by `_id`, or finds the parent's document."""
        return columns[0] in parent_key if parent_key else len(columns) == 1 and columns == table.key

    for index in sorted(table.indexes, key=lambda index: index.columns):
        columns = table.pick(index.columns)
        if is_served(columns) or (parent_key and index.primary):
            continue
        columns = tuple(column for column in columns if column not in parent_key)
        carried = propose(columns, f"An index of {table.name}")
        if not index.unique:
            yield carried
        elif why := "it is inside another document" if parent_key else _why_not_unique(index, columns, has_zero_dates):
            yield replace(carried, reason=f"Unique in {table.name}, but not here: {why}")
        else:
            is_partial = any(column.nullable for column in columns)
            yield replace(carried, reason=f"Unique in {table.name}", unique=True, is_partial=is_partial)
    # Foreign keys to tables that were not chosen are references too.
    referring = [relation.columns for relation in placement.references]
    referring += [table.pick(tuple(own for own, _ in key.pairs)) for key in table.foreign_keys]
    inside = {part.table.name for part in placement.walk()}
    referred_to = [each.parent_columns for each in placement.referrers if each.child.name not in inside]
    for reason, sets in (("For a reference", referring), ("For references to it", referred_to)):
        for columns in sets:
            if (columns := tuple(column for column in columns if column not in parent_key)) and not is_served(columns):
                yield replace(propose(columns, reason), is_reference=True)


def chosen(found: list[IndexProposal]) -> list[IndexProposal]:
    """Drops each index that a wider one serves. Past MongoDB's limit, constraints and references come first."""
    by_keys: dict[tuple[str, ...], IndexProposal] = {}
    for proposal in sorted(found, key=lambda proposal: not proposal.unique):
        first = by_keys.setdefault(proposal.keys, proposal)
        by_keys[proposal.keys] = replace(first, is_reference=first.is_reference or proposal.is_reference)
    kept: dict[tuple[str, ...], IndexProposal] = {}
    for proposal in sorted(by_keys.values(), key=lambda proposal: -len(proposal.keys)):
        wider = (other for other in kept.values() if other.keys[: len(proposal.keys)] == proposal.keys)
        serving: IndexProposal | None = next(
            (other for other in wider if not (other.is_partial or other.obstacle)), None
        )
        if proposal.unique or not serving:
            kept[proposal.keys] = proposal
        elif proposal.is_reference:
            kept[serving.keys] = replace(serving, is_reference=True)
    ranked = sorted(kept.values(), key=lambda w: (bool(w.obstacle), not w.unique, not w.is_reference, w.keys))
    return ranked[:_MOST_INDEXES] + [
        replace(proposal, obstacle=proposal.obstacle or "MongoDB allows 64 indexes")
        for proposal in ranked[_MOST_INDEXES:]
    ]


def _obstacle(columns: tuple[Column, ...], keys: tuple[str, ...]) -> str:
    if not all((column.element or column).sortable for column in columns):
        return "it would index whole sub-documents"
    if sum(column.kind in _ARRAYS for column in columns) > 1:
        return "MongoDB cannot index two arrays together"
    if len(keys) > _MOST_KEYS:
        return f"MongoDB allows {_MOST_KEYS} fields"
    if any(re.search(r",|^\s|\s$|\s(asc|desc)$", key, re.IGNORECASE) for key in keys):
        return "keys= cannot spell that name; rename the field"
    return ""


def _why_not_unique(index: TableIndex, columns: tuple[Column, ...], has_zero_dates: bool) -> str | None:
    """Why a unique index would mean something else in MongoDB, if it would."""
    if not index.ordered:
        return "the source compares prefixes, hashes or in a way of its own"
    for column in columns:
        if column.kind in _ARRAYS:
            return f"{column.name} becomes an array"
        if column.holds_micros:
            return f"a date drops the microseconds of {column.name}"
        if has_zero_dates and column.kind in MOMENTS and column.nullable:
            return f"a zero date in {column.name} becomes null"
        if column.type_name == "enum" and re.search(r"[(,]''[,)]", column.labels):
            return f"an invalid value of {column.name} reads as its empty label"
    return None
