"""A collection's indexes, on the fields that its documents have."""

from itertools import pairwise

from airflow_rdb2mongo.columns.schema import MOMENTS
from airflow_rdb2mongo.errors import did_you_mean
from airflow_rdb2mongo.layout.members import array_paths, field_paths
from airflow_rdb2mongo.layout.model import Index, TableNode
from airflow_rdb2mongo.layout.names import Names, match_name
from airflow_rdb2mongo.mapping import indexes as spec


def resolve_index(index: spec.Index, root: TableNode, names: Names) -> Index:
    keys = {_index_key(key.name, root, index.line, names): -1 if key.descending else 1 for key in index.keys}
    if len(keys) < len(index.keys):
        names.wrong(index.line, "An index may name each field once.")
    arrays = {array for array in array_paths(root, "") for key in keys if f"{key}.".startswith(f"{array}.")}
    if any(not f"{inner}.".startswith(f"{outer}.") for outer, inner in pairwise(sorted(arrays, key=len))):
        names.wrong(index.line, f"MongoDB cannot index the separate arrays {' and '.join(sorted(arrays))} together.")
    if list(keys) == ["_id"]:
        names.wrong(index.line, "MongoDB already has a unique index on _id. Remove this <index>.")
    return Index(tuple(keys.items()), index.unique, partial=index.unique and not _never_null(root).issuperset(keys))


def with_plain_twins(indexes: tuple[Index, ...]) -> tuple[Index, ...]:
    """MongoDB serves a query from a partial index only if the query repeats its filter, which no user's will."""
    twins = (Index(index.keys, unique=False) for index in indexes if index.partial)
    return tuple(dict.fromkeys([*twins, *indexes]))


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


def _index_key(name: str, root: TableNode, line: int, names: Names) -> str:
    paths = {"_id": True, **dict(field_paths(root, ""))}
    if found := match_name(name, paths):
        return found
    if not any(node.functions for node in root.walk()) and not any(
        name.startswith(f"{path}.") if opaque else path.startswith(f"{name}.") for path, opaque in paths.items()
    ):
        names.wrong(line, f'The documents have no field "{name}" to index.{did_you_mean(name, paths)}')
    return name
