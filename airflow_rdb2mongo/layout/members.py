"""The names in a document: none may clash, and an index may use only these."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from airflow_rdb2mongo.columns.schema import MOMENTS
from airflow_rdb2mongo.errors import did_you_mean
from airflow_rdb2mongo.layout.fields import rename_line
from airflow_rdb2mongo.layout.model import Field, Index, TableNode
from airflow_rdb2mongo.layout.names import Names, match_name
from airflow_rdb2mongo.mapping import model as spec

MICROS_SUFFIX = "_micros"


@dataclass(frozen=True)
class _Member:
    path: tuple[str, ...]
    line: int
    node: TableNode
    field: Field | None = None

    @property
    def cure(self) -> str:
        if self.field is None:
            return 'Give it another name="...".'
        if self.field.column is None:
            return 'Give it another name="...", or <omit> the column that has this one.'
        line = rename_line(self.field.column.name, f"{self.node.table.name}_")
        return f'For the table "{self.node.table.name}", write {line}'


def micros_path(path: tuple[str, ...]) -> tuple[str, ...]:
    return (*path[:-1], path[-1] + MICROS_SUFFIX)


def _members(node: TableNode) -> Iterator[_Member]:
    for field in node.fields:
        if not field.hidden:
            yield _Member(field.path, field.rules.line, node, field)
            if field.has_micros:
                yield _Member(micros_path(field.path), field.rules.line, node, field)
    for child in node.children:
        if child.joined.traits.is_merged:
            yield from _members(child)
        else:
            yield _Member(child.joined.name, child.line, child)


def check_clashes(node: TableNode, names: Names) -> None:
    leaves: set[tuple[str, ...]] = set()
    branches: set[tuple[str, ...]] = set()
    for member in _members(node):
        above = {member.path[:length] for length in range(1, len(member.path))}
        if member.path[0] == "_id" and not _may_be_id(node, member):
            names.wrong(member.line, f'"_id" is for the key, which id="..." on <collection> chooses. {member.cure}')
        elif member.path in leaves or member.path in branches or above & leaves:
            names.wrong(
                member.line, f'"{".".join(member.path)}" clashes with another field of "{node.path}". {member.cure}'
            )
        leaves.add(member.path)
        branches |= above


def _may_be_id(node: TableNode, member: _Member) -> bool:
    """Inside an embedded row `_id` is an ordinary name, but a column gets it only by being the key or by request."""
    column = member.field.column if member.field else None
    return node.link is not None and (column is None or column.name != "_id" or member.node.table.key == (column,))


def resolve_index(index: spec.Index, root: TableNode, names: Names) -> Index:
    keys = {_index_key(key.name, root, index.line, names): -1 if key.descending else 1 for key in index.keys}
    if len(keys) < len(index.keys):
        names.wrong(index.line, "An index may name each field once.")
    arrays = {array for array in _arrays(root, "") for key in keys if f"{key}.".startswith(f"{array}.")}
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
    paths = {"_id": True, **dict(_paths(root, ""))}
    if found := match_name(name, paths):
        return found
    if not any(node.functions for node in root.walk()) and not any(
        name.startswith(f"{path}.") if opaque else path.startswith(f"{name}.") for path, opaque in paths.items()
    ):
        names.wrong(line, f'The documents have no field "{name}" to index.{did_you_mean(name, paths)}')
    return name


def _arrays(node: TableNode, prefix: str) -> Iterator[str]:
    for member in _members(node):
        path = prefix + ".".join(member.path)
        if member.field.is_array if member.field else member.node.joined.traits.is_array:
            yield path
        if not member.field:
            yield from _arrays(member.node, f"{path}.")


def _paths(node: TableNode, prefix: str) -> Iterator[tuple[str, bool]]:
    """Each dotted path, and whether it may hold fields that only the data knows."""
    for member in _members(node):
        path = prefix + ".".join(member.path)
        if member.field:
            yield path, member.field.is_opaque
        else:
            yield path, member.node.id is not None
            yield from _paths(member.node, f"{path}.")
