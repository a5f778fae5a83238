"""The names in a document, of which none may clash."""

from collections.abc import Iterator
from dataclasses import dataclass

from airflow_rdb2mongo.layout.fields import rename_line
from airflow_rdb2mongo.layout.model import Field, TableNode
from airflow_rdb2mongo.layout.names import Names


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


def _members(node: TableNode) -> Iterator[_Member]:
    for field in node.fields:
        if not field.hidden:
            yield _Member(field.path, field.rules.line, node, field)
            if field.has_micros:
                yield _Member(node.style.micros_path(field.path), field.rules.line, node, field)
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


def array_paths(node: TableNode, prefix: str) -> Iterator[str]:
    for member in _members(node):
        path = prefix + ".".join(member.path)
        if member.field.is_array if member.field else member.node.joined.traits.is_array:
            yield path
        if not member.field:
            yield from array_paths(member.node, f"{path}.")


def field_paths(node: TableNode, prefix: str) -> Iterator[tuple[str, bool]]:
    """Each dotted path, and whether it may hold fields that only the data knows."""
    for member in _members(node):
        path = prefix + ".".join(member.path)
        if member.field:
            yield path, member.field.is_opaque
        else:
            yield path, member.node.id is not None
            yield from field_paths(member.node, f"{path}.")
