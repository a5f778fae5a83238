"""One field's rules, in their order."""

from collections.abc import Callable
from datetime import tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns import encoder
from airflow_rdb2mongo.columns.cells import Cells, only
from airflow_rdb2mongo.columns.decoding import decode
from airflow_rdb2mongo.columns.pieces import TEXT, mask, starts
from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.mapping.model import Field
from airflow_rdb2mongo.rules.checks import apply_check
from airflow_rdb2mongo.rules.text import STEPS, describe
from airflow_rdb2mongo.rules.verdict import Action, Finding, RuleError, Verdict


def judge(field: Field, column: Column, raw: pa.Array, zone: tzinfo) -> Verdict:
    decoded = decode(column, raw, zone)
    corrections = tuple(Finding(Action.CORRECTED, how, rows) for how, rows in decoded.corrections.items())
    verdict = Verdict(decoded.cells).then(Verdict(decoded.cells, corrections))
    if not field.has_rules:
        return verdict
    if pa.types.is_large_list(verdict.cells.values.type):
        return verdict.then(_each_element(verdict.cells, lambda cells: _apply(field, cells, zone)))
    return verdict.then(_apply(field, verdict.cells, zone))


def _apply(field: Field, cells: Cells, zone: tzinfo) -> Verdict:
    verdict = Verdict(cells).then(_clean(field.clean, cells))
    for check in field.checks:
        verdict = verdict.then(apply_check(check, verdict.cells, zone))
    return verdict


def _clean(steps: tuple[str, ...], cells: Cells) -> Verdict:
    if not steps:
        return Verdict(cells)
    rule = f'clean="{" ".join(steps)}"'
    text = cells.values
    if text.type != TEXT:
        raise RuleError(f"{rule} applies to text, not to {describe(text.type)}")
    for step in steps:
        text = STEPS[step](text)
    changed = mask(cells.values.is_valid()) & ~mask(pc.equal(text, cells.values))
    return Verdict(Cells(text, cells.rare), (Finding(Action.CORRECTED, rule, changed),))


def _each_element(cells: Cells, apply: Callable[[Cells], Verdict]) -> Verdict:
    """Apply rules to the elements of arrays. A row is found wanting where any of its elements is."""
    lists, absent = cells.values, mask(cells.values.is_null())
    # A null array stands as one null element, so that `required` sees it.
    filled = pc.if_else(absent, pa.scalar([None], lists.type), lists)
    lengths = filled.value_lengths().to_numpy()
    offsets, owners = starts(lengths), np.repeat(np.arange(len(lists)), lengths)
    verdict = apply(Cells(filled.flatten()))
    present = ~absent
    present[absent] = ~verdict.cells.is_null[offsets[:-1][absent]]
    values = pa.LargeListArray.from_arrays(offsets, verdict.cells.values, mask=pa.array(~present))
    rare = cells.rare
    if verdict.cells.rare is not None:
        encoded = only(present, encoder.arrays(verdict.cells.encode(), offsets).tagged())
        rare = encoded if rare is None else pc.coalesce(rare, encoded)
    findings = tuple(
        Finding(found.action, found.rule, np.bincount(owners[found.rows], minlength=len(lists)) > 0)
        for found in verdict.findings
    )
    return Verdict(Cells(values, rare), findings)
