"""`value` and `key` on an embed: find the members that they name, and leave the others unread."""

from collections.abc import Container
from dataclasses import replace

from airflow_rdb2mongo.errors import did_you_mean
from airflow_rdb2mongo.layout.fields import subset
from airflow_rdb2mongo.layout.members import Member, members
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.layout.names import Names, match_name
from airflow_rdb2mongo.mapping import model as spec

_Path = tuple[str, ...]


def with_picks(node: TableNode, embed: spec.Embed, names: Names) -> TableNode:
    key, value = (_pick(node, name, names) if name else None for name in (embed.key, embed.value))
    if key and not _can_name_fields(key, node):
        message = f'key="{embed.key}" must be a field that holds one text, number or date from its own or a merged row.'
        names.wrong(node.line, message)
    if value and _loses_micros(value) and not node.joined.traits.one_row:
        names.wrong(
            node.line,
            f'value="{embed.value}" can hold microseconds, and has no field beside it to keep them. '
            'Add precision="ms" to drop them, or give its <field> type="string".',
        )
    link = replace(node.joined, key=key.path if key else (), value=value.path if value else ())
    node = replace(node, link=link)
    return _narrowed(node, (link.key, link.value), names) if value else node


def _can_name_fields(key: Member, node: TableNode) -> bool:
    if key.field is None:  # An inner embed, or a column that a function gives.
        return key.node is node
    return not (key.field.is_array or key.field.is_opaque or key.field.referent or key.node.total)


def _loses_micros(member: Member) -> bool:
    return bool(member.field and member.field.has_micros)


def _pick(node: TableNode, name: str, names: Names) -> Member | None:
    """By its name in the document, or else by its column."""
    own = [member for member in members(node) if not member.is_micros]
    by_name = {".".join(member.path): member for member in own}
    by_column = {each.field.column.name: each for each in reversed(own) if each.field and each.field.column}
    for known in (by_name, by_column):
        if found := match_name(name, known):
            return known[found]
    if any(each.functions for each in node.walk()):  # Only the data says which columns a function gives.
        return Member(tuple(name.split(".")), node.line, node)
    if any(match_name(name, each.omitted) for each in node.walk()):
        cure = " List that column in columns=, or remove its <omit>."
    else:
        cure = did_you_mean(name, by_name)
    names.wrong(node.line, f'The rows of "{node.table.name}" have no field "{name}".{cure}')
    return None


def _narrowed(node: TableNode, picked: Container[_Path], names: Names) -> TableNode:
    """A field that is not picked stays only for its rules, or for a function to see."""
    children = []
    for child in node.children:
        merged = child.joined.traits.is_merged
        is_picked = any(each.path in picked for each in members(child)) if merged else child.joined.name in picked
        if not (is_picked or child.joined.inner or child.functions):
            message = f'With value= above it, nothing of "{child.table.name}" would be stored. Remove one of the two.'
            names.wrong(child.line, message)
        children.append(_narrowed(child, picked if merged else (), names) if merged or not is_picked else child)
    if node.functions or node.is_ref or node.total:
        return replace(node, children=tuple(children))
    fields = subset(node.fields, lambda field: field.path in picked or field.rules.has_rules)
    fields = tuple(field if field.path in picked else replace(field, hidden=True) for field in fields)
    node = replace(node, fields=fields, children=tuple(children))
    # Without a key, all its columns tell its rows apart.
    return replace(node, columns=node.needed_columns()) if node.table.key else node
