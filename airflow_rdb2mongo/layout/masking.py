"""What the ledger, the report and the logs withhold because a <python> function may be masking it."""

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import takewhile

from airflow_rdb2mongo.columns.schema import INTEGERS, Column, Digest, Kind, Table
from airflow_rdb2mongo.layout.model import Field, Id, TableNode


def is_plain_number(column: Column) -> bool:
    """As a key, such a value points at a row and says nothing about it. An address or a date does."""
    return column.kind in (*INTEGERS, Kind.UUID)


def open_keys(table: Table, rule: Id | None) -> set[Column]:
    """What may be kept of any table: what `_id` shows anyway, and the numbers in its key."""
    in_id = rule.columns if rule and not rule.hashed else ()
    return {*in_id, *filter(is_plain_number, table.key)}


def withheld(lineage: Sequence[TableNode]) -> set[Column]:
    """Of the last node. A row that is joined on a masked value holds that value too."""
    *above, node = lineage
    columns = set(node.table.columns if node.functions else ())
    if above:
        link, of_parent = node.joined, withheld(above)
        pairs = list(zip(link.columns, link.parent_columns, strict=True))
        columns -= {own for own, other in pairs if is_plain_number(own) and other not in of_parent}
        columns |= {own for own, other in pairs if other in of_parent}
        if node.id and node.id.hashed and not node.id.numbered:  # A <ref>, whose own collection may mask the key.
            columns |= set(node.id.columns) - set(link.columns)
    return columns - open_keys(node.table, node.id)


def is_withheld(lineage: Sequence[TableNode], field: Field) -> bool:
    node = lineage[-1]
    if node.functions:
        return True
    if field.column:
        return field.column in withheld(lineage)
    return any(is_withheld(lineage, node.fields[at]) for _, at in field.inputs)


def with_open_bounds(node: TableNode, masked_tables: Container[str], above: Sequence[TableNode] = ()) -> TableNode:
    """For the tables below a root that hold masked values and have no function of their own to show it."""
    lineage = (*above, node)
    node = replace(node, children=tuple(with_open_bounds(child, masked_tables, lineage) for child in node.children))
    if not above or node.functions:
        return node
    hidden = withheld(lineage)
    if node.id and node.table.name not in masked_tables:
        hidden &= set(node.joined.columns)
    elif node.id:
        hidden = set(node.table.columns) - open_keys(node.table, node.id)
    columns = node.cut_on + node.ties_on
    shown = tuple(takewhile(lambda column: column not in hidden, columns))
    if shown == columns:
        return node
    rest = (
        part for column in columns[len(shown) :] for part in (column.of if isinstance(column, Digest) else [column])
    )
    columns, coarse = (*shown, Digest(of=tuple(dict.fromkeys(rest)))), max(min(len(shown), len(node.cut_on)), 1)
    return replace(node, cut_on=columns[:coarse], ties_on=columns[coarse:])
