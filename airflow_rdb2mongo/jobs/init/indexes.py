"""A collection's indexes: the source's, as far as they mean the same, and one for each reference."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from airflow_rdb2mongo.columns.schema import MOMENTS, Column, Kind, TableIndex
from airflow_rdb2mongo.jobs.init.placement import Place

_MOST_INDEXES = 63  # MongoDB allows 64, with that on _id.
_MOST_KEYS = 32
_ARRAYS = (Kind.SET, Kind.ARRAY)


@dataclass(frozen=True)
class Wish:
    """One with an `obstacle` is only mentioned. A unique one over nullable fields leaves some documents out."""

    keys: tuple[str, ...]
    reason: str
    unique: bool = False
    is_partial: bool = False
    is_reference: bool = False
    obstacle: str = ""


def wishes(place: Place, paths: Mapping[str, str], has_zero_dates: bool) -> Iterator[Wish]:
    """`paths` has the dotted path of each column that is stored."""
    table = place.table
    owning = place.embedding.candidate.relation.columns if place.embedding else ()

    def wish(columns: tuple[Column, ...], reason: str) -> Wish:
        keys = tuple(paths[column.name] for column in columns)
        return Wish(keys, reason, obstacle=_obstacle(columns, keys))

    def is_served(columns: tuple[Column, ...]) -> bool:
        """By `_id`, or by finding the parent."""
        return columns[0] in owning if owning else len(columns) == 1 and columns == table.key

    for index in sorted(table.indexes, key=lambda index: index.columns):
        columns = table.pick(index.columns)
        if is_served(columns) or (owning and index.primary):
            continue
        columns = tuple(column for column in columns if column not in owning)
        carried = wish(columns, f"An index of {table.name}")
        if not index.unique:
            yield carried
        elif change := "it is inside another document" if owning else _change(index, columns, has_zero_dates):
            yield replace(carried, reason=f"Unique in {table.name}, but not here: {change}")
        else:
            is_partial = any(column.nullable for column in columns)
            yield replace(carried, reason=f"Unique in {table.name}", unique=True, is_partial=is_partial)
    # Foreign keys to tables that were not chosen are references too.
    referring = [relation.columns for relation in place.references]
    referring += [table.pick(tuple(own for own, _ in key.pairs)) for key in table.foreign_keys]
    inside = {part.table.name for part in place.walk()}
    referred_to = [each.parent_columns for each in place.referrers if each.child.name not in inside]
    for reason, sets in (("For a reference", referring), ("For references to it", referred_to)):
        for columns in sets:
            if (columns := tuple(column for column in columns if column not in owning)) and not is_served(columns):
                yield replace(wish(columns, reason), is_reference=True)


def chosen(found: list[Wish]) -> list[Wish]:
    """Without those that another serves. Past MongoDB's limit, constraints and references come first."""
    by_keys: dict[tuple[str, ...], Wish] = {}
    for wish in sorted(found, key=lambda wish: not wish.unique):
        first = by_keys.setdefault(wish.keys, wish)
        by_keys[wish.keys] = replace(first, is_reference=first.is_reference or wish.is_reference)
    kept: dict[tuple[str, ...], Wish] = {}
    for wish in sorted(by_keys.values(), key=lambda wish: -len(wish.keys)):
        wider = (other for other in kept.values() if other.keys[: len(wish.keys)] == wish.keys)
        serving: Wish | None = next((other for other in wider if not (other.is_partial or other.obstacle)), None)
        if wish.unique or not serving:
            kept[wish.keys] = wish
        elif wish.is_reference:
            kept[serving.keys] = replace(serving, is_reference=True)
    ranked = sorted(kept.values(), key=lambda w: (bool(w.obstacle), not w.unique, not w.is_reference, w.keys))
    return ranked[:_MOST_INDEXES] + [
        replace(wish, obstacle=wish.obstacle or "MongoDB allows 64 indexes") for wish in ranked[_MOST_INDEXES:]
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


def _change(index: TableIndex, columns: tuple[Column, ...], has_zero_dates: bool) -> str | None:
    """How a unique index would come to mean something else."""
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
