"""Find the values that are not valid as they stand, and work out what the rules make of them."""

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.columns.named_arrays import Bundle
from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.decoding import as_sent
from airflow_rdb2mongo.columns.fragments import Mask
from airflow_rdb2mongo.layout.model import Field, Use
from airflow_rdb2mongo.phases.validate.calls import call_functions
from airflow_rdb2mongo.chunks.chunk import Chunk, staged
from airflow_rdb2mongo.rules.added import derive
from airflow_rdb2mongo.rules.fields import apply_rules, from_column
from airflow_rdb2mongo.rules.verdict import Action, Verdict

# Every original of a replaced value is kept. Of the others, only the first few can become examples.
_SAMPLE_ORIGINALS = 50


def validate(chunk: Chunk) -> Bundle:
    added: Bundle = {}
    for top in (chunk.top, *chunk.others):
        for use in top.walk():
            added |= validate_use(chunk, use)
    return added


def validate_use(chunk: Chunk, use: Use) -> Bundle:
    added: Bundle = {}
    verdicts: list[Verdict] = []
    for position, field in enumerate(use.fields):
        before, verdict = _judge(chunk, use, field, verdicts)
        verdicts.append(verdict)
        if (
            verdict.cells.rare is not None
            or not field.column
            or verdict.cells.values is not chunk.raw(use, field.column)
        ):
            added |= staged((use.path, str(position)), verdict.cells)
        added |= _findings(use, position, verdict, before)
    if use.functions:
        added |= call_functions(chunk, use, verdicts)
    return added


def _judge(chunk: Chunk, use: Use, field: Field, earlier: list[Verdict]) -> tuple[Cells, Verdict]:
    """The field's originals, and the verdict on them."""
    zone = chunk.collection.zone
    if field.column:
        sent = chunk.raw(use, field.column)
        return as_sent(field.column, sent), apply_rules(
            field.rules, from_column(field.rules, field.column, sent, zone), zone
        )
    start, no_value = derive(field.rules, {name: earlier[at].cells for name, at in field.inputs}, chunk.size(use), zone)
    verdict = apply_rules(field.rules, start, zone, no_value)
    for _, at in field.inputs:  # What follows from a rejected value is not a finding of its own.
        verdict = verdict.except_in(earlier[at].rejected)
    return start.cells, verdict


def _findings(use: Use, position: int, verdict: Verdict, before: Cells) -> Bundle:
    merged: dict[tuple[Action, str], Mask] = {}
    for finding in verdict.findings:
        merged[finding.action, finding.rule] = finding.rows | merged.get((finding.action, finding.rule), False)
    added = Bundle()
    for (action, rule), where in merged.items():
        rows = np.flatnonzero(where)
        added[use.path, "found", str(position), action, rule] = pa.array(rows)
        if not use.fields[position].is_private:
            originals = before.take(rows if action is Action.REPLACED else rows[:_SAMPLE_ORIGINALS])
            added[use.path, "original", str(position), action, rule] = originals.encode().tagged()
    return added
