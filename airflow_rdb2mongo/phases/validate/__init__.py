"""Phase 2: find the values that are not valid as they stand, and work out what the rules make of them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import make_ids
from airflow_rdb2mongo.chunks.outputs import RowOutcome, Validated
from airflow_rdb2mongo.columns.fragments import starts
from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.phases.validate.outcomes import RowOutcomes, on_their_own
from airflow_rdb2mongo.phases.validate.pivots import first_in_group
from airflow_rdb2mongo.phases.validate.rows import validate_node


def validate(chunk: Chunk) -> dict[str, Validated]:
    outputs = _validate(chunk, chunk.top, *chunk.others)
    return {path: each for path, each in outputs.items() if each.values or each.found or each.dropped is not None}


def outcomes_alone(chunk: Chunk, node: TableNode) -> RowOutcomes:
    """What the rules make of a node's rows, whatever becomes of those above. Only its own branch need be read."""
    return on_their_own(replace(chunk, validated=_validate(chunk, node)), node, {})


def _validate(chunk: Chunk, *tops: TableNode) -> dict[str, Validated]:
    outputs = {}
    for node in (node for top in tops for node in top.walk()):
        referred = {at: _ids(chunk, node, field.referent) for at, field in enumerate(node.fields) if field.referent}
        outputs[node.path] = validate_node(chunk, node, referred)
    return outputs


def _ids(chunk: Chunk, node: TableNode, referent: TableNode) -> pa.Array:
    """For each of the node's rows, the `_id` of the one document that its value leads to, or null."""
    assert referent.id is not None
    outcomes = outcomes_alone(chunk, referent)
    has_document, (groups, slots) = outcomes.of == RowOutcome.MIGRATED, chunk.grouping(referent)
    if (np.diff(starts(has_document)[groups]) > 1).any():
        raise DataError(
            f'A value of "{node.table.name}.{referent.joined.parent_columns[0].name}" matches several rows of '
            f'"{referent.table.name}", so refers= cannot choose a document. Match a unique column with on="...", '
            "or use a <ref>."
        )
    columns = [chunk.raw(referent, column) for column in referent.id.columns]
    ids = make_ids(referent.id, columns, chunk.collection.zone, None).tagged()
    return ids.take(first_in_group(has_document, groups).take(slots))
