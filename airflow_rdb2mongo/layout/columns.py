"""Which of a table's columns a mapping carries, and which it omits."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from airflow_rdb2mongo.columns.schema import Column, Part, Table
from airflow_rdb2mongo.layout.groups import Groups
from airflow_rdb2mongo.layout.names import Catalog, Names, match_name
from airflow_rdb2mongo.mapping import model as spec


def with_part(node: spec.Node, table: Table, part: str | None) -> Table:
    """With the pseudo-column `_part`, where the node names it or needs it to tell keyless rows apart."""
    if part is None or isinstance(table, Groups) or match_name(Part.name, [each.name for each in table.columns]):
        return table
    named = [field.column for field in node.fields]
    if isinstance(node, spec.Collection):
        named += node.id or (() if table.key else [Part.name])
    return replace(table, columns=(*table.columns, Part(text=part))) if match_name(Part.name, named) else table


def known_columns(table: Table, written: Iterable[str]) -> list[Column]:
    """Names that match nothing are reported where they are used."""
    by_name = {column.name: column for column in table.columns}
    return [by_name[found] for name in written if (found := match_name(name, by_name))]


def also_listing(node: spec.Collection, table: Table, columns: Iterable[Column]) -> spec.Collection:
    """With these at the end of its `columns=`, if it has that. An <omit> still keeps one out."""
    if not node.columns:
        return node
    named = known_columns(table, [*node.columns, *(omit.column for omit in node.omits)])
    return replace(node, columns=(*node.columns, *(column.name for column in columns if column not in named)))


def carried_columns(node: spec.Node, table: Table, names: Names) -> list[Column]:
    """In the order of their fields. One that is omitted is still here, as it may have rules."""
    with_field = known_columns(table, (field.column for field in node.fields if not field.is_added))
    if node.listed_only:
        return with_field
    if not node.columns:
        return [column for column in table.columns if column in with_field or not isinstance(column, Part)]
    listed = [column for name in node.columns if (column := names.column(table, name, node.line))]
    for repeated in (column for column, times in Counter(listed).items() if times > 1):
        names.wrong(node.line, f'columns= names "{repeated.name}" twice. Remove one.')
    return list(dict.fromkeys([*listed, *(column for column in table.columns if column in with_field)]))


def tables_for_omits(nodes: Iterable[spec.Node], catalog: Catalog) -> set[str]:
    """Where a part lacks a column that it omits, the other parts' tables tell whether the name is misspelt."""
    found = set[str]()
    for node in nodes:
        if node.omits and (table := catalog.known_table(node.table)):
            found.update(*(omit.part_tables for omit in node.omits if not known_columns(table, [omit.column])))
    return found


def _is_for_other_parts(omit: spec.Omit, table: Table, names: Names) -> bool:
    if known_columns(table, [omit.column]):
        return False
    return any(known_columns(other, [omit.column]) for other in map(names.known_table, omit.part_tables) if other)


def omitted_columns(node: spec.Node, table: Table, names: Names) -> frozenset[str]:
    own = (omit for omit in node.omits if not _is_for_other_parts(omit, table, names))
    omitted = {column.name: omit for omit in own if (column := names.column(table, omit.column, omit.line))}
    if not node.columns:
        return frozenset(omitted)
    for column in known_columns(table, node.columns):
        if column.name in omitted:
            names.wrong(omitted[column.name].line, f'"{column.name}" is in columns=, and omitted. Remove one.')
    return frozenset(omitted) | {c.name for c in set(table.columns) - set(carried_columns(node, table, names))}
