"""A merged table without a match stands in its parent as a row of NULLs, and its rules apply to that row too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.outputs import Extracted
from airflow_rdb2mongo.layout.model import Field, TableNode
from airflow_rdb2mongo.phases.validate.rows import validate_node
from airflow_rdb2mongo.rules.verdict import Action


@dataclass(frozen=True)
class BlankFinding:
    field: Field
    action: Action
    rule: str

    @property
    def reason(self) -> str:
        return f"{self.field.name} fails {self.rule}"


def blank_findings(chunk: Chunk, node: TableNode) -> Iterator[BlankFinding]:
    """What the rules of the table, and of those merged into it, do about the NULLs. A NULL is not corrected."""
    if any(field.rules.has_rules for field in node.fields):
        for found in _judged(chunk, replace(node, functions=())).validation(node).found:
            if len(found.rows) and found.action is not Action.CORRECTED:
                rule = f'{found.rule}, without a row of "{node.table.name}"'
                yield BlankFinding(node.fields[found.position], found.action, rule)
    for child in node.children:
        if child.joined.traits.is_merged and not child.joined.when:
            yield from blank_findings(chunk, child)


def blank_row(chunk: Chunk, node: TableNode) -> Chunk:
    """A chunk of that one row, validated. A function is shown it only where a default has given it a value."""
    if node.functions and not any(blank_findings(chunk, replace(node, children=()))):
        return replace(chunk, extracted={}, validated={})
    return _judged(chunk, node)


def _judged(chunk: Chunk, node: TableNode) -> Chunk:
    nulls = {column.name: pa.nulls(1, chunk.raw(node, column).type) for column in node.columns}
    blank = replace(chunk, extracted={node.path: Extracted(nulls, counted=1, unread=0)})
    return replace(blank, validated={node.path: validate_node(blank, node, {})})
