"""A collection's indexes, on the fields that its documents have, and within what MongoDB allows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import bson

from airflow_rdb2mongo.columns.schema import MOMENTS
from airflow_rdb2mongo.errors import did_you_mean
from airflow_rdb2mongo.layout import index_filters
from airflow_rdb2mongo.layout.index_model import Index
from airflow_rdb2mongo.layout.members import array_paths, field_paths
from airflow_rdb2mongo.layout.model import Field, TableNode
from airflow_rdb2mongo.layout.names import Names, match_name
from airflow_rdb2mongo.mapping import indexes as spec

# MongoDB's limits. Of a collection's 64 indexes, one is that of `_id`.
_MOST_KEYS, _MOST_INDEXES, _DEEPEST_FILTER = 32, 63, 4


def resolve_indexes(written: Sequence[spec.Index], root: TableNode, names: Names) -> tuple[Index, ...]:
    """One for each that is written."""
    indexes = tuple(_resolve(index, root, names) for index in written)
    for index, own in zip(indexes, written, strict=True):
        for other, earlier in zip(indexes, written[: written.index(own)], strict=False):
            if rivalry := _rivalry(index, other):
                names.wrong(own.line, f"With the <index> on line {earlier.line}, {rivalry}")
    if len(to_build(indexes)) > _MOST_INDEXES:
        names.wrong(written[-1].line, f"MongoDB allows {_MOST_INDEXES} indexes beside that of _id. Remove some.")
    return indexes


def to_build(indexes: Sequence[Index]) -> tuple[Index, ...]:
    """A unique index gets a plain twin where it leaves nulls out, or where documents expire.

    MongoDB serves a query from a partial index only if the query repeats its filter, which no user's will. And an
    index may have to be rebuilt to start or stop expiring, which must not let a repeated value in.
    """
    twins = [
        replace(index, unique=False, partial=False)
        for index in indexes
        if index.unique and (index.partial or index.expire_after is not None)
    ]
    every = [*twins, *(replace(index, expire_after=None) if index.unique else index for index in indexes)]
    # MongoDB takes two that differ only in expiry for one.
    served = {replace(index, expire_after=None) for index in every if index.expire_after is not None}
    return tuple(dict.fromkeys(index for index in every if index not in served))


def _resolve(written: spec.Index, root: TableNode, names: Names) -> Index:
    def field_name(name: str) -> str:
        return _field_name(name, root, written.line, names)

    paths = dict(field_paths(root, ""))
    # A field may itself be named "body text".
    listed = [
        (key.text, 1) if isinstance(key.kind, str) and match_name(key.text, paths) else (key.name, key.kind)
        for key in written.keys
    ]
    keys = {field_name(name): kind for name, kind in listed}
    if len(keys) < len(listed):
        names.wrong(written.line, "An index may name each field once.")
    index = Index(
        tuple(keys.items()),
        written.unique,
        partial=written.unique and not _never_null(root).issuperset(keys),
        locale=written.locale,
        condition=written.filter and bson.encode(index_filters.renamed(bson.decode(written.filter), field_name)),
        expire_after=written.expire_after,
    )
    for message in (*_misshapen(index), *_misplaced_arrays(index, root), *_mistyped(index, root)):
        names.wrong(written.line, message)
    return index


def _rivalry(index: Index, other: Index) -> str | None:
    if index != other and "text" in index.kinds & other.kinds:
        return 'there are two text indexes, and MongoDB allows one. Join them, as in keys="title text, body text".'
    times = {index.expire_after, other.expire_after} - {None}
    if len(times) == 2 and (index.keys, index.locale, index.condition) == (other.keys, other.locale, other.condition):
        return "the same documents have two expire-after. Keep one, or tell them apart with partial=."
    return None


def _misshapen(index: Index) -> Iterator[str]:
    order, kinds = [kind for _, kind in index.keys], sorted(index.kinds)
    if [name for name, _ in index.keys] == ["_id"] and not kinds:
        yield "MongoDB already has a unique index on _id. Remove this <index>."
    if len(order) > _MOST_KEYS:
        yield f"MongoDB allows {_MOST_KEYS} keys in an index. Remove some."
    if len(kinds) > 1:
        yield f"One index cannot be both {' and '.join(kinds)}. Write an <index> for each."
    if order.count("hashed") > 1:
        yield "MongoDB hashes one key of an index at most. Remove the other hashed."
    if [kind for kind, _ in groupby(order)].count("text") > 1:
        yield "The text keys of an index must stand together. Move the other keys before or after them."
    if index.unique and kinds:
        yield f'A {kinds[0]} index cannot keep values unique. Put unique="true" on an <index> of its own.'
    if index.locale and "text" in kinds:
        yield "A text index ignores case by itself, and takes no collation. Remove ignore-case."
    if index.expire_after is not None and (len(order) > 1 or kinds):
        yield "expire-after needs a plain index on one field, the date. Write an <index> of its own for that."
    if index_filters.depth(index.filter) > _DEEPEST_FILTER:
        added = ", with the test by which unique exempts nulls" if index.partial else ""
        yield f"MongoDB allows {_DEEPEST_FILTER} levels in partial={added}. Nest $and and $or less deeply."


def _misplaced_arrays(index: Index, root: TableNode) -> Iterator[str]:
    known = list(array_paths(root, ""))
    # Text keys are indexed as one, so they may lie in any arrays.
    others = [name for name, kind in index.keys if kind != "text"]
    arrays = sorted({array for array in known for name in others if f"{name}.".startswith(f"{array}.")}, key=len)
    if arrays and "hashed" in index.kinds:
        yield f'No key of a hashed index may be in an array, as "{arrays[0]}" is. Remove hashed, or that key.'
    elif arrays and "text" in index.kinds:
        yield f'Beside text keys, no key may be in an array, as "{arrays[0]}" is. Make it a text key, or remove it.'
    elif any(not f"{inner}.".startswith(f"{outer}.") for outer, inner in pairwise(arrays)):
        yield f"MongoDB cannot index the separate arrays {' and '.join(sorted(arrays))} together."


def _mistyped(index: Index, root: TableNode) -> Iterator[str]:
    """Only the root's own fields, where the mapping alone says what they hold."""
    fields = {".".join(field.path): field for field in root.fields if not (field.hidden or root.functions)}
    for name, kind in index.keys:
        if (field := fields.get(name)) is None or field.is_opaque:
            continue
        if kind == "2dsphere" and not field.is_array:
            yield f'A 2dsphere index needs geometry, and "{name}" holds none. If it is GeoJSON, give it type="json".'
        if index.expire_after is not None and len(index.keys) == 1 and not _may_be_date(field):
            yield f'"{name}" holds no dates, so nothing would expire. Name a date, or give the field type="date".'


def _may_be_date(field: Field) -> bool:
    if field.rules.type or field.column is None:
        return field.rules.type in ("date", None)
    return (field.column.element or field.column).kind in MOMENTS


def _never_null(root: TableNode) -> set[str]:
    """NOT NULL is not enough: a zero date and JSON's null become null, and an empty array is indexed as one value."""
    return {"_id"} | {
        ".".join(field.path)
        for field in root.fields
        if field.column
        and not (field.column.nullable or field.hidden or field.is_array or field.is_opaque or root.functions)
        and field.column.kind not in MOMENTS
        and field.rules.keeps_values
    }


def _field_name(name: str, root: TableNode, line: int, names: Names) -> str:
    paths = {"_id": True, **dict(field_paths(root, ""))}
    if found := match_name(name, paths):
        return found
    if not any(node.functions for node in root.walk()) and not any(
        name.startswith(f"{path}.") if opaque else path.startswith(f"{name}.") for path, opaque in paths.items()
    ):
        *first, last = name.rsplit(None, 1)
        cure = did_you_mean(name, paths)
        if first and match_name(first[0], paths):
            cure = f' After a field comes one of {", ".join(spec.KINDS)}, not "{last}".'
        names.wrong(line, f'The documents have no field "{name}" to index.{cure}')
    return name
