"""Pass a chunk's rows through the user's <python> functions."""

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.columns.named_arrays import Bundle
from airflow_rdb2mongo.columns.cells import each_distinct
from airflow_rdb2mongo.columns.decoding import as_sent
from airflow_rdb2mongo.columns.fragments import TEXT
from airflow_rdb2mongo.columns.schema import Kind
from airflow_rdb2mongo.layout.model import Use
from airflow_rdb2mongo.mapping import model as spec
from airflow_rdb2mongo.chunks.chunk import Chunk, staged
from airflow_rdb2mongo.rules.functions import apply_function
from airflow_rdb2mongo.rules.verdict import Verdict
from airflow_rdb2mongo.columns import bson_bytes


def call_functions(chunk: Chunk, use: Use, verdicts: list[Verdict]) -> Bundle:
    count = chunk.size(use)
    dropped = ~np.logical_or.reduce([np.zeros(count, bool), *(verdict.rejected for verdict in verdicts)])
    rows = np.flatnonzero(dropped)
    fields = {
        field.name: verdict.cells for field, verdict in zip(use.fields, verdicts, strict=True) if not field.hidden
    }
    sent_json = {
        field.name: as_sent(field.column, chunk.raw(use, field.column)).values
        for field in use.fields
        if field.column and field.column.kind is Kind.JSON and not field.rules.has_rules
    }
    origins = {name: name for name in fields}
    for function in use.functions:
        if not len(rows):
            return {(use.path, "dropped"): pa.array(np.flatnonzero(dropped))}
        json_text = {
            name: sent_json[name] if name in sent_json else each_distinct(cells.rare, bson_bytes.show, TEXT)
            for name, cells in fields.items()
            if pa.types.is_null(cells.values.type) and cells.rare is not None
        }
        returned = apply_function(function, fields, json_text, rows, count, chunk.collection.zone)
        fields, rows, sent_json = returned.columns, returned.rows, {}
        origins = {name: origins[before] for name, before in returned.origins.items() if before in origins}
    dropped[rows] = False
    added: Bundle = {(use.path, "dropped"): pa.array(np.flatnonzero(dropped))}
    for name, cells in fields.items():
        added |= staged((use.path, name), cells, "returned")
    return added | {(use.path, "origin", name): pa.array([origin], TEXT) for name, origin in origins.items()}


def rules_of(chunk: Chunk, use: Use, name: str) -> spec.Field | None:
    """Those of the field that a returned column was, under whatever name."""
    if (origin := chunk.data.get((use.path, "origin", name))) is not None:
        name = origin[0].as_py()
    return next((field.rules for field in reversed(use.fields) if field.name == name), None)
