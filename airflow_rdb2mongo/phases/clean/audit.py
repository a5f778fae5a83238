"""The ledger documents for set-aside rows and the originals of changed values."""

from collections.abc import Sequence
from dataclasses import dataclass

import bson
import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import group_numbers, identities
from airflow_rdb2mongo.columns import bson_bytes, encoder
from airflow_rdb2mongo.columns.decoding import as_sent
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, Numbers, cut, join, raw_items
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.layout.masking import is_withheld, withheld
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.ledger.audit import SET_ASIDE

# A rule's corrections share this many places in the ledger, however many chunks there are.
_SAMPLES_A_CHUNK, _SAMPLED_CHUNKS = 3, 7


@dataclass(frozen=True)
class AuditRow:
    ids: pa.Array
    heads: pa.Array
    bodies: pa.Array


def row_identities(chunk: Chunk, node: TableNode, rows: Numbers) -> pa.Array:
    if node.table.key:
        return identities([chunk.raw(node, column).take(rows) for column in node.key], numbered=False)
    groups = None if node is chunk.top else group_numbers(chunk.numbers(node, "groups"))
    return identities([chunk.raw(node, column) for column in node.key], True, groups).take(rows)


def audit_ids(collection: str, path: str, label: str, rows: pa.Array) -> pa.Array:
    prefix = bson_bytes.digest(repr((collection, path, label)).encode())[:8].hex().encode()
    digits = cut(raw_items(rows, "V16").tobytes().hex().encode(), np.arange(len(rows) + 1) * 32)
    return join([prefix, digits], len(rows)).view(TEXT)


def show_key(chunk: Chunk, node: TableNode, row: int) -> str:
    """For a message. A table without a key has nothing to show but its contents, which stay out of logs."""
    if key := _key(chunk, node):
        return bson_bytes.show(_row(chunk, node, key, np.array([row])).tagged()[0].as_py())
    return "with a key that may be masked" if _storable(node, node.table.key) else "without a key"


def source_rows(chunk: Chunk, node: TableNode, rows: Numbers) -> encoder.Values:
    """The rows as the source sent them, without omitted columns. They are not masked, so they are for no ledger."""
    return _row(chunk, node, _storable(node, node.columns), rows)


def set_aside_rows(chunk: Chunk, node: TableNode, reason: str, rows: Numbers) -> AuditRow:
    ids = audit_ids(chunk.collection.name, node.path, SET_ASIDE, row_identities(chunk, node, rows))
    body = {"row": _audit_row(chunk, node, rows)}
    return _kept(chunk, node, rows, ids, {"kind": SET_ASIDE, "reason": reason}, body, owned=not node.shared)


def originals(
    chunk: Chunk, node: TableNode, kind: str, field: str, rule: str, rows: Numbers, values: pa.Array, sample: bool
) -> AuditRow:
    if sample:
        rows, values = rows[:_SAMPLES_A_CHUNK], values[:_SAMPLES_A_CHUNK]
        places = identities(
            [pa.array(np.arange(len(rows)) + chunk.span.number % _SAMPLED_CHUNKS * _SAMPLES_A_CHUNK)], False
        )
    else:
        places = row_identities(chunk, node, rows)
    ids = audit_ids(chunk.collection.name, node.path, f"{kind} {field} {rule}", places)
    body = {} if _may_be_masked(chunk, node, field) else {"original": encoder.from_tagged(values)}
    if not node.table.key:
        body["row"] = _audit_row(chunk, node, rows)
    return _kept(chunk, node, rows, ids, {"kind": kind, "field": field, "reason": rule}, body, owned=not node.shared)


def to_arrays(kept: Sequence[AuditRow]) -> NamedArrays:
    return {
        ("kept", name): pa.concat_arrays([pa.array([], kind), *(getattr(item, name) for item in kept)])
        for name, kind in (("ids", TEXT), ("heads", BYTES), ("bodies", BYTES))
    }


def _storable(node: TableNode, columns: Sequence[Column]) -> list[Column]:
    """An omitted column is stored nowhere, unless the documents have it anyway, as their `_id`."""
    in_id = node.id.columns if node.id and not node.id.hashed else ()
    return [column for column in columns if column.name not in node.omitted or column in in_id]


def _may_be_masked(chunk: Chunk, node: TableNode, name: str) -> bool:
    """The name is that of a field, or of a joined table, whose original is the value that it was joined on."""
    lineage = chunk.collection.lineage(node.path)
    joins = (child.joined for child in node.children if ".".join(child.joined.name) == name)
    return (
        bool(node.functions)
        or any(is_withheld(lineage, field) for field in node.fields if field.name == name)
        or any(withheld(lineage).intersection(link.parent_columns) for link in joins)
    )


def _key(chunk: Chunk, node: TableNode) -> list[Column]:
    """Where a part of it is withheld, the row's `_id` or its parent's key helps to find the row."""
    hidden, key = withheld(chunk.collection.lineage(node.path)), node.table.key
    if hidden.intersection(key) or (node.functions and not key):
        key += (node.id.columns if node.id else ()) + (node.link.columns if node.link else ())
    return [column for column in _storable(node, list(dict.fromkeys(key))) if column not in hidden]


def _audit_row(chunk: Chunk, node: TableNode, rows: Numbers) -> encoder.Values:
    if node.functions:
        return _row(chunk, node, _key(chunk, node), rows)
    hidden = withheld(chunk.collection.lineage(node.path))
    return _row(chunk, node, [column for column in _storable(node, node.columns) if column not in hidden], rows)


def _row(chunk: Chunk, node: TableNode, columns: Sequence[Column], rows: Numbers) -> encoder.Values:
    values = {column.name: as_sent(column, chunk.raw(node, column).take(rows)).encode() for column in columns}
    return encoder.document_of(values, len(rows))


def _kept(
    chunk: Chunk,
    node: TableNode,
    rows: Numbers,
    ids: pa.Array,
    about: dict[str, str],
    body: dict[str, encoder.Values],
    owned: bool,
) -> AuditRow:
    # Several chunks may keep one shared row, so none of them may take it away again.
    head = {"chunk": chunk.span.number if owned else None, "path": node.path, "table": node.table.name, **about}
    body = {"key": _row(chunk, node, _key(chunk, node), rows), **body}
    elements = [piece for name, values in body.items() for piece in values.named(encoder.c_string(name))]
    return AuditRow(ids, join([bson.encode(head)[4:-1]], len(rows)), join(elements, len(rows)))
