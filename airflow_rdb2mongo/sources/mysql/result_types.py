"""The type of an expression, from the description of a result."""

from MySQLdb.constants import FIELD_TYPE, FLAG

from airflow_rdb2mongo.columns.schema import Column, Kind
from airflow_rdb2mongo.sources.mysql.connection import Connection

_KINDS = {
    getattr(FIELD_TYPE, code): kind
    for kind, codes in {
        Kind.INT64: "TINY SHORT INT24 LONG LONGLONG YEAR",
        Kind.DECIMAL: "DECIMAL NEWDECIMAL",
        Kind.FLOAT: "FLOAT",
        Kind.DOUBLE: "DOUBLE",
        Kind.DATE: "DATE",
        Kind.DATETIME: "DATETIME",
        Kind.INSTANT: "TIMESTAMP",
        Kind.TIME: "TIME",
        Kind.TEXT: "VARCHAR VAR_STRING STRING TINY_BLOB BLOB MEDIUM_BLOB LONG_BLOB",
    }.items()
    for code in codes.split()
}


def result_column(connection: Connection, table: str, aggregate: str) -> Column:
    result = connection.run(
        f"SELECT {aggregate}, CHARSET({aggregate}), COLLATION({aggregate}) FROM {table} WHERE FALSE"
    )
    (_, code, *_, scale, _), flags = result.describe()[0], result.field_flags()[0]
    kind = _KINDS.get(code, Kind.UNSUPPORTED)
    charset, collation = (name.decode() for name in result.fetch_row()[0][1:])
    if kind is Kind.TEXT and charset != "binary":
        return Column("", kind, "text", charset=charset, collation=collation, is_long=True)
    if kind is Kind.TEXT:
        kind = Kind.BINARY
    elif kind is Kind.INT64 and flags & FLAG.UNSIGNED:
        kind = Kind.UINT64
    scale = min(scale, 6) if kind in (Kind.DATETIME, Kind.INSTANT) else 0
    return Column("", kind, kind.value, scale=scale, through_clock=kind is Kind.INSTANT)
