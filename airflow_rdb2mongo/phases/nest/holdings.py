"""Which rows a chunk's documents hold and which they do not, for the guard on deletes and for rows that move."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import make_ids
from airflow_rdb2mongo.chunks.outputs import RowOutcome
from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.columns.fragments import Numbers, raw_items, starts
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.layout.moves import can_move
from airflow_rdb2mongo.ledger.format import table_key


def rows_held(chunk: Chunk) -> dict[str, Numbers]:
    """Under each embedded table's key, how many of its rows each document holds."""
    built = _migrated(chunk, chunk.top)
    rows: dict[str, Numbers] = {}
    for node, counts in _below(chunk, chunk.top):
        key = table_key(node.table.name)
        rows[key] = rows.get(key, 0) + counts[built]
    return rows


def passed_over(chunk: Chunk) -> str:
    root = chunk.top
    if not can_move(root) or (built := _migrated(chunk, root)).all():
        return ""
    assert root.id is not None
    ids = make_ids(root.id, [chunk.raw(root, column) for column in root.id.columns], chunk.collection.zone, None)
    return checksum(ids.tagged().filter(~built))


def checksum(ids: pa.Array) -> str:
    """The same in any order, and empty for none."""
    return f"{len(ids)} {raw_items(bson_bytes.digests(ids), 'V16').view('<u8').sum():x}" if len(ids) else ""


def _migrated(chunk: Chunk, node: TableNode) -> Numbers:
    migrated: Numbers = chunk.outcomes(node) == RowOutcome.MIGRATED.value
    return migrated


def _below(chunk: Chunk, parent: TableNode) -> Iterator[tuple[TableNode, Numbers]]:
    """For each node under this one, how many of its rows each of the parent's rows takes into a document."""
    for child in (child for child in parent.children if not child.total):  # No document holds an aggregate's rows.
        migrated, (groups, slots) = _migrated(chunk, child), chunk.grouping(child)
        sizes = np.diff(groups) if migrated.all() else np.diff(starts(migrated)[groups])
        yield child, sizes[slots]
        for node, counts in _below(chunk, child):
            yield node, np.diff(starts(counts * migrated)[groups])[slots]
