"""What the ledger needs to know of a chunk's rows once they are nested, and the rows themselves have been let go."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import make_ids
from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.columns.fragments import TEXT, Numbers, raw_items, starts
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.layout.moves import can_move
from airflow_rdb2mongo.ledger.format import table_key
from airflow_rdb2mongo.phases.clean.row_outcomes import RowOutcome


def holdings(chunk: Chunk) -> NamedArrays:
    if chunk.is_orphan_scan:
        return {}
    root, built = chunk.top, _migrated(chunk, chunk.top)
    rows: dict[str, Numbers] = {}
    for node, counts in _below(chunk, root):
        key = table_key(node.table.name)
        rows[key] = rows.get(key, 0) + counts[built]
    added: NamedArrays = {("documents", "rows", key): pa.array(counts) for key, counts in rows.items()}
    if can_move(root) and not built.all():
        assert root.id is not None
        ids = make_ids(root.id, [chunk.raw(root, column) for column in root.id.columns], chunk.collection.zone, None)
        added["documents", "passed over"] = pa.array([checksum(ids.tagged().filter(~built))], TEXT)
    return added


def checksum(ids: pa.Array) -> str:
    """The same in any order, and empty for none."""
    return f"{len(ids)} {raw_items(bson_bytes.digests(ids), 'V16').view('<u8').sum():x}" if len(ids) else ""


def _migrated(chunk: Chunk, node: TableNode) -> Numbers:
    migrated: Numbers = chunk.numbers(node, "fate") == RowOutcome.MIGRATED.value
    return migrated


def _below(chunk: Chunk, parent: TableNode) -> Iterator[tuple[TableNode, Numbers]]:
    """For each use under this one, how many of its rows each of the parent's rows takes into a document."""
    for child in parent.children:
        migrated, groups, slots = _migrated(chunk, child), chunk.numbers(child, "groups"), chunk.numbers(child, "slot")
        sizes = np.diff(groups) if migrated.all() else np.diff(starts(migrated)[groups])
        yield child, sizes[slots]
        for node, counts in _below(chunk, child):
            yield node, np.diff(starts(counts * migrated)[groups])[slots]
