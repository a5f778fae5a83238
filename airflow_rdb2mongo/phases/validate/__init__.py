"""Find the values that are not valid as they stand, and work out what the rules make of them."""

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.chunks.chunk import Chunk, staged
from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.decoding import as_sent
from airflow_rdb2mongo.columns.fragments import Mask
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.layout.model import Field, TableNode
from airflow_rdb2mongo.phases.validate.calls import call_functions
from airflow_rdb2mongo.rules.added import derive
from airflow_rdb2mongo.rules.fields import apply_rules, from_column
from airflow_rdb2mongo.rules.verdict import Action, Verdict

# Every original of a replaced value is kept. Of the others, only the first few can become examples.
_SAMPLE_ORIGINALS = 50


def validate(chunk: Chunk) -> NamedArrays:
    added: NamedArrays = {}
    for top in (chunk.top, *chunk.others):
        for node in top.walk():
            added |= validate_node(chunk, node)
    return added


def validate_node(chunk: Chunk, node: TableNode) -> NamedArrays:
    added: NamedArrays = {}
    verdicts: list[Verdict] = []
    for position, field in enumerate(node.fields):
        before, verdict = _judge(chunk, node, field, verdicts)
        verdicts.append(verdict)
        if (
            verdict.cells.overrides is not None
            or not field.column
            or verdict.cells.values is not chunk.raw(node, field.column)
        ):
            added |= staged((node.path, str(position)), verdict.cells)
        added |= _findings(node, position, verdict, before)
    if node.functions:
        added |= call_functions(chunk, node, verdicts)
    return added


def _judge(chunk: Chunk, node: TableNode, field: Field, earlier: list[Verdict]) -> tuple[Cells, Verdict]:
    """The field's originals, and the verdict on them."""
    zone = chunk.collection.zone
    if field.column:
        sent = chunk.raw(node, field.column)
        return as_sent(field.column, sent), apply_rules(
            field.rules, from_column(field.rules, field.column, sent, zone), zone
        )
    start, no_value = derive(
        field.rules, {name: earlier[at].cells for name, at in field.inputs}, chunk.size(node), zone
    )
    verdict = apply_rules(field.rules, start, zone, no_value)
    for _, at in field.inputs:  # What follows from a rejected value is not a finding of its own.
        verdict = verdict.except_in(earlier[at].rejected)
    return start.cells, verdict


def _findings(node: TableNode, position: int, verdict: Verdict, before: Cells) -> NamedArrays:
    merged: dict[tuple[Action, str], Mask] = {}
    for finding in verdict.findings:
        merged[finding.action, finding.rule] = finding.rows | merged.get((finding.action, finding.rule), False)
    added = NamedArrays()
    for (action, rule), where in merged.items():
        rows = np.flatnonzero(where)
        added[node.path, "found", str(position), action, rule] = pa.array(rows)
        if not node.fields[position].is_private:
            originals = before.take(rows if action is Action.REPLACED else rows[:_SAMPLE_ORIGINALS])
            added[node.path, "original", str(position), action, rule] = originals.encode().tagged()
    return added
