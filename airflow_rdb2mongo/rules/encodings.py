"""`encoding`: a column's stored bytes, read in another encoding than the one that it declares."""

from dataclasses import replace
from datetime import UTC

import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns import charsets
from airflow_rdb2mongo.columns.cells import Cells, only
from airflow_rdb2mongo.columns.decoding import as_sent, decode
from airflow_rdb2mongo.columns.fragments import TEXT, mask
from airflow_rdb2mongo.columns.schema import Column, Kind
from airflow_rdb2mongo.mapping.model import Field
from airflow_rdb2mongo.rules.verdict import RuleError, Verdict


def recode(field: Field, column: Column, raw: pa.Array) -> Verdict:
    """Each value in the first of the field's encodings in which it is valid. One that needs a later one is counted."""
    _refuse_unless_readable(field, column)
    stored, text, later = charsets.stored_bytes(column, raw), pa.nulls(len(raw), TEXT), {}
    for position, encoding in enumerate(field.encodings):
        if encoding == charsets.declared(column):
            read = as_sent(column, raw).values
        else:
            read = charsets.read_as(only(mask(text.is_null()), stored), encoding)
        if position:
            later[f"{field.origin}, read as {encoding}"] = mask(text.is_null()) & mask(read.is_valid())
        text = pc.coalesce(text, read)
    cells = decode(column, text, UTC).cells if column.kind is Kind.SET and field.type != "string" else Cells(text)
    return replace(Verdict.of(cells, later), no_value=mask(text.is_null()) & mask(raw.is_valid()))


def _refuse_unless_readable(field: Field, column: Column) -> None:
    for encoding in field.encodings:
        if charsets.codec_of(encoding) is None:
            raise RuleError(f'"{encoding}" is no known encoding. Use a name such as utf-8, latin1, cp1251 or gbk')
    if column.kind not in (Kind.TEXT, Kind.SET, Kind.BINARY):
        raise RuleError(f"{field.origin} applies to text and bytes, not to {column.type_name.upper()}")
    if not charsets.has_stored_bytes(column):
        raise RuleError(
            f"{field.origin} cannot get at the stored bytes of {column.charset} text. "
            "Map a view that gives the column as bytes, and put the encoding on that"
        )
