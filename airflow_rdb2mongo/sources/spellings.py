"""Text that refers to a row, beside the text that the row itself has. A collation lets the two differ."""

from collections.abc import Sequence

from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.sources.dialect import every
from airflow_rdb2mongo.sources.source import Source

MOST_PAIRS = 10_000
_ROWS = "_rdb2mongo_referring"


def spellings(
    source: Source,
    child: TableNode,
    parent: TableNode,
    pairs: Sequence[tuple[Column, Column]],
    shown: tuple[Column, Column],
    most_rows: int | None,
    only_unlike: bool,
) -> list[tuple[bytes | None, ...]]:
    """For up to `MOST_PAIRS` of the child's first rows: its value of the `shown` columns, and its parent's."""
    sql, (own, other) = source.sql, shown
    keys = ", ".join(f"{sql.qualified(child, column)} AS k{at}" for at, (column, _) in enumerate(pairs))
    # The LIMIT comes before the `where`, which may keep few rows of many.
    rows = (
        f"SELECT {keys}, {sql.exact(child, own)} AS x, {sql.value(child, own)} AS v, "
        f"CASE WHEN {every(sql.own_filter(child))} THEN 1 ELSE 0 END AS wanted FROM {sql.table(child.table)}"
    )
    rows += "" if most_rows is None else f" LIMIT {most_rows}"
    match = every(f"{sql.qualified(parent, column)} = {_ROWS}.k{at}" for at, (_, column) in enumerate(pairs))
    conditions = [f"{_ROWS}.wanted = 1"]
    if only_unlike:
        conditions.append(f"{sql.exact(parent, other)} <> {_ROWS}.x")
    with source.snapshot(child):
        return source.raw_rows(
            f"SELECT {_ROWS}.v, {sql.value(parent, other)} FROM ({rows}) AS {_ROWS} {sql.ordered_join} "
            f"{sql.table(parent.table)} ON {match} WHERE {every(conditions)} LIMIT {MOST_PAIRS}"
        )
