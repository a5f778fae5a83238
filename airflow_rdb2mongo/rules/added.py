"""Fields made from other fields: `merge`, `calc`, and `split` with `part`."""

from collections.abc import Mapping
from datetime import tzinfo
from string import Formatter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.fragments import TEXT, Mask, mask, offsets_of
from airflow_rdb2mongo.mapping.model import Field
from airflow_rdb2mongo.rules.text import to_text
from airflow_rdb2mongo.rules.verdict import RuleError, Verdict


def input_names(field: Field) -> list[str]:
    if field.calc is not None:
        from airflow_rdb2mongo.rules.calc.evaluation import names_in  # sqlglot takes 0.2 s to import

        return names_in(field.calc)
    return [field.column] if field.merge is None else [name for _, name in _template(field.merge) if name]


def derive(field: Field, inputs: Mapping[str, Cells], count: int, zone: tzinfo) -> tuple[Verdict, Mask]:
    """The field's values before its own rules, and the rows for which it has none."""
    if field.calc is not None:
        from airflow_rdb2mongo.rules.calc.evaluation import calculate

        return calculate(field.calc, inputs, count, zone)
    texts = {name: to_text(cells, zone) for name, cells in inputs.items()}
    unreadable = np.logical_or.reduce([mask(texts[name].is_null()) & ~cells.is_null for name, cells in inputs.items()])
    if field.merge is None:
        return Verdict(Cells(_part(texts[field.column], field.split or "", field.part or 1))), unreadable
    segments = [
        segment
        for text, name in _template(field.merge)
        for segment in (pa.scalar(text, TEXT), texts.get(name))
        if segment is not None
    ]
    merged = pc.binary_join_element_wise(*segments, pa.scalar("", TEXT), null_handling="replace")
    return Verdict(Cells(merged).put(unreadable, None)), unreadable


def _template(text: str) -> list[tuple[str, str]]:
    """Each segment of fixed text, and the name after it."""
    cure = "Write each column as {name}, and a brace that is just text twice"
    try:
        parts = list(Formatter().parse(text))
    except ValueError:
        raise RuleError(f'merge="{text}" has a lone brace. {cure}') from None
    if not any(name for _, name, _, _ in parts) or any(
        spec or how or (name is not None and not name.strip()) for _, name, spec, how in parts
    ):
        raise RuleError(f'merge="{text}" must name columns, and nothing else, in braces. {cure}')
    return [(fixed, (name or "").strip()) for fixed, name, _, _ in parts]


def _part(text: pa.Array, separator: str, number: int) -> pa.Array:
    parts = pc.split_pattern(text, separator, max_splits=number).cast(pa.large_list(TEXT))
    offsets = offsets_of(parts)
    return parts.values.take(pa.array(offsets[:-1] + number - 1, mask=np.diff(offsets) < number))
