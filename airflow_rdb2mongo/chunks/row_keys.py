"""How a source row is named in messages and in the ledger, without showing a column that is omitted or masked."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import group_numbers, identities
from airflow_rdb2mongo.columns import bson_bytes, encoder
from airflow_rdb2mongo.columns.decoding import as_sent
from airflow_rdb2mongo.columns.fragments import Numbers
from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.layout.masking import withheld
from airflow_rdb2mongo.layout.model import TableNode


def row_identities(chunk: Chunk, node: TableNode, rows: Numbers) -> pa.Array:
    if (group_ids := chunk.extracted[node.path].group_ids) is not None:
        return group_ids.take(rows)
    if node.table.key:
        return identities([chunk.raw(node, column).take(rows) for column in node.key], numbered=False)
    groups = None if node is chunk.top else group_numbers(chunk.grouping(node)[0])
    return identities([chunk.raw(node, column) for column in node.key], True, groups).take(rows)


def show_key(chunk: Chunk, node: TableNode, row: int) -> str:
    """For a message. A table without a key has nothing to show but its contents, which stay out of logs."""
    if key := visible_key(chunk, node):
        return bson_bytes.show(source_rows(chunk, node, key, np.array([row])).tagged()[0].as_py())
    return "with a key that may be masked" if storable(node, node.table.key) else "without a key"


def visible_key(chunk: Chunk, node: TableNode) -> list[Column]:
    """Where a part of the key is withheld, the row's `_id` or its parent's key helps to find the row."""
    hidden, key = withheld(chunk.collection.lineage(node.path)), node.table.key
    if hidden.intersection(key) or (node.functions and not key):
        key += (node.id.columns if node.id else ()) + (node.link.columns if node.link else ())
    return [column for column in storable(node, list(dict.fromkeys(key))) if column not in hidden]


def storable(node: TableNode, columns: Sequence[Column]) -> list[Column]:
    """An omitted column is stored nowhere, unless the documents have it anyway, as their `_id`."""
    in_id = node.id.columns if node.id and not node.id.hashed else ()
    return [column for column in columns if column.name not in node.omitted or column in in_id]


def source_rows(chunk: Chunk, node: TableNode, columns: Sequence[Column], rows: Numbers) -> encoder.Values:
    """These columns as the source sent them, as a document for each row. Nothing is masked here."""
    values = {column.name: as_sent(column, chunk.raw(node, column).take(rows)).encode() for column in columns}
    return encoder.document_of(values, len(rows))
