"""A merged table without a match stands in its parent as a row of NULLs, and its rules apply to that row too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_rdb2mongo.layout.model import Field, Use
from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.phases.validate import validate_use
from airflow_rdb2mongo.rules.verdict import Action


@dataclass(frozen=True)
class BlankFinding:
    field: Field
    action: Action
    rule: str

    @property
    def reason(self) -> str:
        return f"{self.field.name} fails {self.rule}"


def blank_findings(chunk: Chunk, use: Use) -> Iterator[BlankFinding]:
    """What the rules of the table, and of those merged into it, do about the NULLs. A NULL is not corrected."""
    if any(field.rules.has_rules for field in use.fields):
        for (number, action, rule), rows in _judged(chunk, replace(use, functions=())).each(use, "found"):
            if len(rows) and action != Action.CORRECTED:
                yield BlankFinding(
                    use.fields[int(number)], Action(action), f'{rule}, without a row of "{use.table.name}"'
                )
    for child in use.children:
        if child.joined.shape == "merge":
            yield from blank_findings(chunk, child)


def blank_row(chunk: Chunk, use: Use) -> Chunk:
    """A chunk of that one row, validated. A function is shown it only where a default has given it a value."""
    if use.functions and not any(blank_findings(chunk, replace(use, children=()))):
        return replace(chunk, data={})
    return _judged(chunk, use)


def _judged(chunk: Chunk, use: Use) -> Chunk:
    nulls = replace(
        chunk, data={(use.path, "raw", column.name): pa.nulls(1, chunk.raw(use, column).type) for column in use.columns}
    )
    return nulls.plus(validate_use(nulls, use))
