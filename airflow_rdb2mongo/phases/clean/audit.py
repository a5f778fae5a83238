"""Choose the audit rows: the set-aside rows and the originals of changed values, which the ledger lists."""

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import identities
from airflow_rdb2mongo.chunks.outputs import Audited
from airflow_rdb2mongo.chunks.row_keys import row_identities
from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.fragments import TEXT, Numbers, cut, join, raw_items
from airflow_rdb2mongo.layout.masking import is_withheld, withheld
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.ledger.audit import SET_ASIDE
from airflow_rdb2mongo.rules.verdict import Action

# A rule's corrections are only sampled. They share this many ids in the ledger, however many chunks there are.
_SAMPLES_A_CHUNK, _SAMPLED_CHUNKS = 3, 7


def audit_ids(collection: str, path: str, label: str, rows: pa.Array) -> pa.Array:
    prefix = bson_bytes.digest(repr((collection, path, label)).encode())[:8].hex().encode()
    digits = cut(raw_items(rows, "V16").tobytes().hex().encode(), np.arange(len(rows) + 1) * 32)
    return join([prefix, digits], len(rows)).view(TEXT)


def change_ids(collection: str, path: str, kind: str, field: str, rule: str, rows: pa.Array) -> pa.Array:
    return audit_ids(collection, path, f"{kind} {field} {rule}", rows)


def set_aside_rows(chunk: Chunk, node: TableNode, reason: str, rows: Numbers) -> Audited:
    ids = audit_ids(chunk.collection.name, node.path, SET_ASIDE, row_identities(chunk, node, rows))
    return Audited(node.path, rows, ids, SET_ASIDE, reason)


def changed_values(
    chunk: Chunk, node: TableNode, action: Action, field: str, rule: str, rows: Numbers, originals: dict[str, Cells]
) -> Audited:
    if action is Action.CORRECTED:
        rows = rows[:_SAMPLES_A_CHUNK]
        sample = np.arange(len(rows))
        originals = {name: cells.take(sample) for name, cells in originals.items()}
        keys = identities([pa.array(sample + chunk.span.number % _SAMPLED_CHUNKS * _SAMPLES_A_CHUNK)], False)
    else:
        keys = row_identities(chunk, node, rows)
    ids = change_ids(chunk.collection.name, node.path, action.value, field, rule, keys)
    stored = None if _may_be_masked(chunk, node, field) else originals
    return Audited(node.path, rows, ids, action.value, rule, field, stored)


def _may_be_masked(chunk: Chunk, node: TableNode, name: str) -> bool:
    """The name is that of a field, or of a joined table, whose original is the value that it was joined on."""
    lineage = chunk.collection.lineage(node.path)
    joins = (child.joined for child in node.children if ".".join(child.joined.name) == name)
    return (
        bool(node.functions)
        or any(is_withheld(lineage, field) for field in node.fields if field.name == name)
        or any(withheld(lineage).intersection(link.parent_columns) for link in joins)
    )
