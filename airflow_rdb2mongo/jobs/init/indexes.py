"""Propose a collection's indexes: the source's, as far as they mean the same, and one for each reference."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal, TypeAlias

from airflow_rdb2mongo.columns.schema import MOMENTS, Column, Kind
from airflow_rdb2mongo.jobs.init.placement import Placement

_MOST_INDEXES = 63  # MongoDB allows 64, with that on _id.
_MOST_KEYS = 32
_ARRAYS = (Kind.SET, Kind.ARRAY)


IndexKind: TypeAlias = Literal["plain", "caseless", "text", "2dsphere"]


@dataclass(frozen=True)
class IndexProposal:
    """One with an `obstacle` becomes only a comment. `is_partial`: it is unique, and skips documents with nulls."""

    keys: tuple[str, ...]
    reason: str
    kind: IndexKind = "plain"
    unique: bool = False
    is_partial: bool = False
    is_reference: bool = False
    obstacle: str = ""

    @property
    def attributes(self) -> dict[str, str | None]:
        suffix = f" {self.kind}" if self.kind in ("text", "2dsphere") else ""
        return {
            "keys": ", ".join(key + suffix for key in self.keys),
            "unique": "true" if self.unique else None,
            "ignore-case": "true" if self.kind == "caseless" else None,
        }


def proposal_for(
    columns: tuple[Column, ...], keys: tuple[str, ...], reason: str, kind: IndexKind = "plain"
) -> IndexProposal:
    return IndexProposal(keys, reason, kind, obstacle=_obstacle(columns, keys))


def for_reference(columns: tuple[Column, ...], keys: tuple[str, ...], reason: str = "For a reference") -> IndexProposal:
    return replace(proposal_for(columns, keys, reason), is_reference=True)


def proposals(
    placement: Placement, paths: Mapping[str, str], beside: Mapping[str, str], has_zero_dates: bool
) -> Iterator[IndexProposal]:
    """By column, `paths` has the dotted path of its value, and `beside` that of an `_id` which it refers to."""
    table = placement.table
    parent_key = placement.embedding.candidate.relation.columns if placement.embedding else ()

    def keys(columns: tuple[Column, ...]) -> tuple[str, ...]:
        return tuple(paths[column.name] for column in columns)

    def is_served(columns: tuple[Column, ...]) -> bool:
        """Whether a query on these needs no index: it goes by `_id`, or finds the parent's document."""
        return columns[0] in parent_key if parent_key else keys(columns) == ("_id",) or is_the_id(columns)

    def is_the_id(columns: tuple[Column, ...]) -> bool:
        return len(columns) == 1 and columns == table.key and not placement.family

    for index in sorted(table.indexes, key=lambda index: index.columns):
        columns = table.pick(index.columns)
        if is_served(columns) or (parent_key and index.primary):
            continue
        columns = tuple(column for column in columns if column not in parent_key)
        carried = proposal_for(columns, keys(columns), f"An index of {table.name}")
        why = why_not_unique(placement, columns, has_zero_dates, index.ordered)
        if not index.unique:
            yield carried
        elif why:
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
                yield for_reference(columns, keys(columns), reason)
    yield from (for_reference((), (path,)) for path in beside.values())


def chosen(found: list[IndexProposal]) -> list[IndexProposal]:
    """Past MongoDB's limit, constraints and references come first."""
    texts = [each for each in found if each.kind == "text" and not each.obstacle]
    others = {(each.kind, each.keys): each for each in sorted(found, key=lambda each: each.unique) if each not in texts}
    kept = _without_served([each for each in found if each.kind == "plain"])
    kept += [each for each in others.values() if each.kind != "plain"]
    if texts:  # MongoDB allows a collection one.
        keys = tuple(dict.fromkeys(key for each in texts for key in each.keys))
        kept.append(proposal_for((), keys, texts[0].reason, "text"))
    ranked = sorted(kept, key=lambda w: (bool(w.obstacle), not w.unique, not w.is_reference, w.keys, w.kind != "plain"))
    # A partial index comes with a plain twin.
    built = accumulate(1 + each.is_partial for each in ranked)
    return [
        replace(each, obstacle="MongoDB allows 64 indexes") if count > _MOST_INDEXES and not each.obstacle else each
        for each, count in zip(ranked, built, strict=True)
    ]


def _without_served(found: list[IndexProposal]) -> list[IndexProposal]:
    """Drops each index that a wider one serves."""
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
    return list(kept.values())


def _obstacle(columns: tuple[Column, ...], keys: tuple[str, ...]) -> str:
    if not all((column.element or column).sortable for column in columns):
        return "it would index whole sub-documents"
    if sum(column.kind in _ARRAYS for column in columns) > 1:
        return "MongoDB cannot index two arrays together"
    if len(keys) > _MOST_KEYS:
        return f"MongoDB allows {_MOST_KEYS} fields"
    if any(re.search(r",|^\s|\s$|\s(asc|desc|text|2dsphere|hashed)$", key, re.IGNORECASE) for key in keys):
        return "keys= cannot spell that name; rename the field"
    return ""


def why_not_unique(
    placement: Placement, columns: tuple[Column, ...], has_zero_dates: bool, is_ordered: bool = True
) -> str | None:
    """Why a unique index would mean something else in MongoDB, if it would."""
    if placement.embedding:
        return "it is inside another document"
    if placement.family:
        return "two of the tables may hold one value"
    if not is_ordered:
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
