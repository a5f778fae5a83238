"""A table's `_id`, and the columns that its chunks are cut on."""

from itertools import takewhile

from airflow_rdb2mongo.columns.schema import INTEGERS, Column, Table
from airflow_rdb2mongo.layout.fields import omitted_columns, usable
from airflow_rdb2mongo.layout.model import Id
from airflow_rdb2mongo.layout.names import Names, match_name
from airflow_rdb2mongo.mapping import model as spec


def resolve_id(node: spec.Collection | None, table: Table, names: Names) -> Id:
    """`node` is the table's own collection, if it has one."""
    columns = table.key
    if node and node.id:
        columns = names.key_columns(table, node.id, node.line) or columns
    if not columns:
        return Id(_carried(node, table, names) if node else table.columns, (), hashed=True, numbered=True)
    if node and node.object_id:
        return Id(columns, (), hashed=True)
    labels = tuple(c.name if usable(c.name) else c.name.replace(".", "_").replace("$", "_") for c in columns)
    if node and len(set(labels)) < len(labels):
        names.wrong(node.line, "The id names a column twice.")
    return Id(columns, labels)


def _carried(node: spec.Node, table: Table, names: Names) -> tuple[Column, ...]:
    everything = [column.name for column in table.columns]
    listed = {match_name(field.column, everything) for field in node.fields} if node.listed_only else set(everything)
    carried = listed - omitted_columns(node, table, names)
    return tuple(column for column in table.columns if column.name in carried)


def cut_on(table: Table, read: tuple[Column, ...], omitted: frozenset[str], root_id: Id | None) -> tuple[Column, ...]:
    """Bounds are stored, so they avoid omitted columns, except those in `_id` and an embedded table's integer keys."""

    def may_store(column: Column) -> bool:
        public = column in root_id.columns and not root_id.hashed if root_id else column.kind in INTEGERS
        return column.sortable and (column.name not in omitted or public)

    if key := tuple(takewhile(may_store, table.key)):
        return key
    # Rows that share an ObjectId's hash must share a chunk.
    allowed = list(filter(may_store, root_id.columns if root_id and root_id.numbered else read))
    for index in table.indexes:
        if index.ordered and (leading := table.pick(index.columns)[0]) in allowed:
            return (leading,)
    if root_id and not root_id.hashed:
        return root_id.columns
    return tuple(column for column in allowed if not column.type_name.endswith(("text", "blob")))[:4]
