"""Find the values that are not valid as they stand, and work out what the rules make of them."""

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.columns.bundle import Bundle
from airflow_rdb2mongo.columns.decoding import as_sent
from airflow_rdb2mongo.phases.chunk import Chunk
from airflow_rdb2mongo.rules.fields import judge
from airflow_rdb2mongo.rules.verdict import Action

# Every original of a replaced value is kept. Of the others, only the first few can become samples.
_SAMPLE_ORIGINALS = 50


def validate(chunk: Chunk) -> Bundle:
    added: Bundle = {}
    for use in chunk.top.walk():
        for position, field in enumerate(use.fields):
            raw, number = chunk.raw(use, field.column), str(position)
            verdict = judge(field.rules, field.column, raw, chunk.collection.zone)
            if verdict.cells.values is not raw or verdict.cells.rare is not None:
                added[use.path, "value", number] = verdict.cells.values
            if verdict.cells.rare is not None:
                added[use.path, "rare", number] = verdict.cells.rare
            found: dict[tuple[Action, str], np.ndarray] = {}
            for finding in verdict.findings:
                found[finding.action, finding.rule] = finding.rows | found.get((finding.action, finding.rule), False)
            for (action, rule), where in found.items():
                rows = np.flatnonzero(where)
                added[use.path, "found", number, action, rule] = pa.array(rows)
                if action in (Action.REPLACED, Action.CORRECTED) and field.column.name not in use.omitted:
                    kept = raw.take(rows if action is Action.REPLACED else rows[:_SAMPLE_ORIGINALS])
                    added[use.path, "original", number, action, rule] = as_sent(field.column, kept).encode().tagged()
    return added
