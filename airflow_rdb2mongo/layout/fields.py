"""The fields that a table's columns become."""

import re
from datetime import tzinfo
from xml.sax.saxutils import quoteattr

import pyarrow as pa

from airflow_rdb2mongo.columns.decoding import RAW_TYPES
from airflow_rdb2mongo.columns.pieces import TEXT
from airflow_rdb2mongo.columns.schema import Column, Kind, Table
from airflow_rdb2mongo.layout.model import Field
from airflow_rdb2mongo.layout.names import Names
from airflow_rdb2mongo.mapping import model as spec
from airflow_rdb2mongo.rules.fields import judge
from airflow_rdb2mongo.rules.verdict import RuleError

_MAX_NAME_PARTS = 20


def usable(name: str) -> bool:
    return bool(name) and "." not in name and not name.startswith("$")


def rename_line(column: str, prefix: str = "") -> str:
    """The `<field>` that gives a column a name MongoDB can use."""
    name = prefix + re.sub(r"\W", "_", column).strip("_") if column != "_id" else f"{prefix or 'source_'}id"
    return f"<field name={quoteattr(name or 'value')} from={quoteattr(column)}/>"


def omitted_columns(node: spec.Node, table: Table, names: Names) -> frozenset[str]:
    return frozenset(column.name for omit in node.omits if (column := names.column(table, omit.column, omit.line)))


def resolve_fields(node: spec.Node, table: Table, omitted: frozenset[str], names: Names, zone: tzinfo) -> list[Field]:
    written = []
    for rules in node.fields:
        if column := names.column(table, rules.column, rules.line):
            path = tuple(part.strip() for part in rules.name.split("."))
            if column.name in omitted and rules.name.lower() != column.name.lower():
                names.wrong(rules.line, f'"{column.name}" is both omitted and renamed. A rename needs no <omit>.')
            elif not all(map(usable, path)) or len(path) > _MAX_NAME_PARTS:
                names.wrong(rules.line, f'MongoDB cannot name a field "{rules.name}". Write {rename_line(column.name)}')
            written.append(_field(rules, path, column, column.name in omitted, names, zone))
    if node.listed_only:
        return written
    by_column: dict[str, list[Field]] = {}
    for field in written:
        by_column.setdefault(field.column.name, []).append(field)
    fields = []
    for column in table.columns:
        if column.name in by_column:
            fields += by_column[column.name]
        elif column.name not in omitted:
            if not usable(column.name):
                names.wrong(node.line, f'MongoDB cannot name a field "{column.name}". Add {rename_line(column.name)}')
            rules = spec.Field(node.line, column.name, column.name, node.omit_nulls)
            fields.append(_field(rules, (column.name,), column, False, names, zone))
    return fields


def _field(rules: spec.Field, path: tuple[str, ...], column: Column, hidden: bool, names: Names, zone: tzinfo) -> Field:
    if column.kind is Kind.UNSUPPORTED:
        message = f'The type of "{column.name}", {column.type_name.upper()}, is not supported.'
        names.wrong(rules.line, f"{message} Add <omit column={quoteattr(column.name)}/>")
    elif rules.has_rules:
        try:  # Whether a rule fits depends on the type alone, so no rows are needed to find out.
            judge(rules, column, pa.array([], RAW_TYPES.get(column.kind, TEXT)), zone)
        except RuleError as error:
            names.wrong(error.line or rules.line, f'In the field "{rules.name}", {error}.')
    return Field(rules, path, column, hidden, has_micros=column.holds_micros and not rules.drop_micros)
