"""Have the source parse a mapping's conditions and joins, so that one that cannot run is a mistake with a line."""

from collections.abc import Iterator

from airflow_rdb2mongo.errors import Mistake
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.sources.dialect import enclosed
from airflow_rdb2mongo.sources.source import Source, SqlError


def sql_mistakes(source: Source, file: str, root: TableNode) -> Iterator[Mistake]:
    sql = source.sql
    for node in root.walk():
        if node.where and (problem := _condition_problem(source, f"FROM {sql.where(node, 'FALSE')}", node.where)):
            yield Mistake(file, node.line, f'The condition on "{node.table.name}" does not run: {problem}')
            continue
        rows = sql.rows_of([node], "FALSE", filtered=False)
        for child in node.children:
            if child.joined.when and (problem := _condition_problem(source, rows, child.joined.when)):
                message = f'when= is a condition on the parent, "{node.table.name}", and does not run there: {problem}'
                yield Mistake(file, child.line, message)
        joins = [(child, child.line) for child in node.children]
        joins += [(field.referent, field.rules.line) for field in node.fields if field.referent]
        for child, line in joins:
            # The server may have no `=` for the two types or collations.
            joined = sql.rows_of([node, child], "FALSE", filtered=False)
            if not child.joined.by_integer and (problem := _problem(source, joined)):
                yield Mistake(file, line, f'The join to "{child.table.name}" does not run: {problem}')


def _condition_problem(source: Source, rows: str, condition: str) -> str | None:
    """Parsed bare as well as in parentheses, so that it is one condition and cannot close ours."""
    return _problem(source, f"{rows} AND {enclosed(condition)}") or _problem(source, f"{rows} AND {condition}\n")


def _problem(source: Source, rows: str) -> str | None:
    try:
        source.raw_rows(f"SELECT 1 {rows} LIMIT 0")
    except SqlError as error:
        return error.message
    return None
