"""The names in a document, of which none may clash."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from airflow_rdb2mongo.layout.fields import rename_line
from airflow_rdb2mongo.layout.model import Field, TableNode
from airflow_rdb2mongo.layout.names import Names


@dataclass(frozen=True)
class Member:
    path: tuple[str, ...]
    line: int
    node: TableNode
    field: Field | None = None
    is_micros: bool = False
    # The tables that it is merged through, from the outermost to the one that gives it.
    through: tuple[TableNode, ...] = ()

    @property
    def is_array(self) -> bool:
        return self.field.is_array if self.field else self.node.joined.traits.is_array

    @property
    def is_opaque(self) -> bool:
        if self.field:
            return self.field.is_opaque or self.field.rules.refers is not None
        return bool(self.node.id or self.node.joined.key)

    @property
    def cure(self) -> str:
        if self.field is None or self.node.total:
            return 'Give it another name="...", or give each that has this name a when="...".'
        if self.field.column is None:
            return 'Give it another name="...", or <omit> the column that has this one.'
        line = rename_line(self.field.column.name, f"{self.node.table.name}_")
        return f'For the table "{self.node.table.name}", write {line}'


def members(node: TableNode) -> Iterator[Member]:
    for field in node.fields:
        if not field.hidden:
            yield Member(field.path, field.rules.line, node, field)
            if field.has_micros:
                yield Member(node.style.micros_path(field.path), field.rules.line, node, field, is_micros=True)
    for child in node.children:
        link = child.joined
        if link.traits.is_merged or child.total:
            added = list(members(child))
        else:
            added = [Member(link.name, child.line, child)]
            if link.traits.one_row and any(each.field and each.field.has_micros for each in value_members(child)):
                added.append(Member(child.style.micros_path(link.name), child.line, child, is_micros=True))
        yield from (replace(each, through=(child, *each.through)) for each in added)


def value_members(node: TableNode) -> list[Member]:
    """What `value` on an embed names: several where they have a `when`, and none where a function gives it."""
    return [each for each in members(node) if each.path == node.joined.value]


def check_clashes(node: TableNode, names: Names) -> None:
    leaves: dict[tuple[str, ...], Member] = {}
    branches: set[tuple[str, ...]] = set()
    for member in members(node):
        above = {member.path[:length] for length in range(1, len(member.path))}
        first = leaves.get(member.path)
        if member.path[0] == "_id" and not _may_be_id(node, member):
            names.wrong(member.line, f'"_id" is for the key, which id="..." on <collection> chooses. {member.cure}')
        elif (first and not _are_alternatives(first, member)) or member.path in branches or above & leaves.keys():
            other = first.field.column if first and first.field else None
            made = f', made from "{other.name}"' if other and other.name != member.path[-1] else ""
            clash = f'"{".".join(member.path)}" clashes with another field of "{node.path}"{made}.'
            names.wrong(member.line, f"{clash} {member.cure}")
        leaves[member.path] = member
        branches |= above


def _are_alternatives(one: Member, other: Member) -> bool:
    """They come from two siblings that each have a `when`."""
    forks = (pair for pair in zip(one.through, other.through, strict=False) if pair[0] is not pair[1])
    return any(ours.joined.when and theirs.joined.when for ours, theirs in islice(forks, 1))


def _may_be_id(node: TableNode, member: Member) -> bool:
    """Inside an embedded row `_id` is an ordinary name, but a column gets it only by being the key or by request."""
    column = member.field.column if member.field else None
    return node.link is not None and (column is None or column.name != "_id" or member.node.table.key == (column,))


def array_paths(node: TableNode, prefix: str) -> Iterator[str]:
    return (path for path, member in _below(node, prefix) if member.is_array)


def field_paths(node: TableNode, prefix: str) -> Iterator[tuple[str, bool]]:
    """Each dotted path, and whether it may hold fields that only the data knows."""
    return ((path, member.is_opaque) for path, member in _below(node, prefix))


def _below(node: TableNode, prefix: str) -> Iterator[tuple[str, Member]]:
    for member in members(node):
        yield from _at(prefix + ".".join(member.path), member)


def _at(path: str, member: Member) -> Iterator[tuple[str, Member]]:
    yield path, member
    if member.field or member.is_micros or member.node.joined.key:
        return
    for picked in value_members(member.node):
        yield from _at(path, picked)
    if not member.node.joined.value:
        yield from _below(member.node, f"{path}.")
