"""Add to a chunk's documents what the ledger records beside them, and encode its audit rows."""

from dataclasses import replace

import bson
import pyarrow as pa

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.outputs import Audited, Nested
from airflow_rdb2mongo.chunks.row_keys import source_rows, storable, visible_key
from airflow_rdb2mongo.columns import encoder
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, join
from airflow_rdb2mongo.layout.masking import withheld
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.phases.nest.holdings import passed_over, rows_held


def with_ledger_notes(chunk: Chunk) -> Nested:
    """Once every row's outcome is final, and while the chunk still has its rows."""
    parts = [(pa.array([], TEXT), pa.array([], BYTES), pa.array([], BYTES))]
    parts += [_encode(chunk, audited) for audited in chunk.cleaned.audited]
    nested = replace(chunk.nested, audit_rows=tuple(map(pa.concat_arrays, zip(*parts, strict=True))))
    if chunk.is_orphan_scan:
        return nested
    return replace(nested, built=replace(nested.built, rows=rows_held(chunk)), passed_over=passed_over(chunk))


def _encode(chunk: Chunk, audited: Audited) -> tuple[pa.Array, pa.Array, pa.Array]:
    node, rows = chunk.collection.lineage(audited.path)[-1], audited.rows
    # Several chunks may list one shared row, so none of them owns it or may take it away again.
    owner = None if node.shared else chunk.span.number
    searched = {"chunk": owner, "path": node.path, "table": node.table.name, "kind": audited.kind}
    if audited.field is not None:
        searched["field"] = audited.field
    searched["reason"] = audited.reason
    body = {"key": source_rows(chunk, node, visible_key(chunk, node), rows)}
    if audited.originals:
        values = {name: cells.encode() for name, cells in audited.originals.items()}
        body["original"] = next(iter(values.values())) if len(values) == 1 else encoder.document_of(values, len(rows))
    if audited.field is None or not node.table.key:
        body["row"] = _visible_rows(chunk, node, audited)
    elements = [fragment for name, each in body.items() for fragment in each.named(encoder.c_string(name))]
    return audited.ids, join([bson.encode(searched)[4:-1]], len(rows)), join(elements, len(rows))


def _visible_rows(chunk: Chunk, node: TableNode, audited: Audited) -> encoder.Values:
    hidden = withheld(chunk.collection.lineage(node.path))
    columns = [column for column in storable(node, node.columns) if column not in hidden]
    return source_rows(chunk, node, visible_key(chunk, node) if node.functions else columns, audited.rows)
