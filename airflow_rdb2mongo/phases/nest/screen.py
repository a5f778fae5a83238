"""Set aside the rows whose documents the collection's validator would refuse."""

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.phases.clean import clean
from airflow_rdb2mongo.phases.clean.row_outcomes import RowOutcome
from airflow_rdb2mongo.targets.base import Validator


def screen(chunk: Chunk, validator: Validator | None) -> Chunk:
    """After `nest`, while the chunk still has its rows. Without a validator it asks nothing."""
    if validator is None or chunk.is_orphan_scan:
        return chunk
    refusals = validator.refusals(chunk.data["documents", "id"], chunk.data["documents", "bson"])
    if not refusals:
        return chunk
    rows = np.flatnonzero(chunk.numbers(chunk.top, "fate") == RowOutcome.MIGRATED)
    taken = np.ones(len(rows), bool)
    refused: NamedArrays = {}
    for fields, positions in refusals.items():
        refused[chunk.top.path, "refused", _reason(fields)] = pa.array(rows[positions])
        taken[positions] = False
    chunk = chunk.plus(refused)
    # No document depends on another, so the rest need not be built again.
    rest: NamedArrays = {
        ("documents", name): chunk.data["documents", name].filter(taken) for name in ("id", "bson", "digest")
    }
    return chunk.plus(clean(chunk) | rest)


def _reason(fields: tuple[str, ...]) -> str:
    return f"{' or '.join(fields) or 'its document'} fails the collection's validator"
