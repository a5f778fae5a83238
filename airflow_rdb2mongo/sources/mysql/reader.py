"""Rows from the server as Arrow columns.

The driver makes a Python object of every value, which is most of the cost of reading. So the server joins the columns
whose text cannot hold a comma into one line of CSV, and Arrow parses that.
"""

from collections.abc import Sequence
from itertools import chain

import pyarrow as pa
from pyarrow import csv

from airflow_rdb2mongo.columns.decoding import RAW_TYPES, from_wire
from airflow_rdb2mongo.columns.pieces import BYTES, TEXT
from airflow_rdb2mongo.columns.schema import INTEGERS, Column, Kind
from airflow_rdb2mongo.layout.model import Use
from airflow_rdb2mongo.sources.mysql import sql
from airflow_rdb2mongo.sources.mysql.connection import Connection

_JOINABLE = (*INTEGERS, Kind.BOOL, Kind.DECIMAL, Kind.DATE, Kind.DATETIME, Kind.INSTANT, Kind.TIME)


def read_columns(
    connection: Connection, use: Use, columns: Sequence[Column], others: Sequence[str], clauses: Sequence[str]
) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
    """The raw form of `columns` by name, and the bytes of the `others` by expression, over each FROM clause in turn."""
    joined = [column for column in columns if column.kind in _JOINABLE]
    joined = joined if len(joined) > 1 else []
    apart = {column: sql.value(use, column) for column in columns if column.kind not in _JOINABLE or not joined}
    terms = list(dict.fromkeys([*apart.values(), *others, *([_line(use, joined)] if joined else ())]))
    batches = connection.fetch([f"SELECT {', '.join(terms)} {clause}" for clause in clauses])
    if joined and len(terms) == 1:
        sent, lines = {}, b"".join([b"".join(chain.from_iterable(rows)) for rows in batches])
    else:
        row_type = pa.struct([(str(position), BYTES) for position in range(len(terms))])
        parts = [pa.array(rows, row_type, from_pandas=False) for rows in chain([()], batches)]
        sent = dict(zip(terms, pa.concat_arrays(parts).flatten(), strict=True))
        lines = sent[terms[-1]].buffers()[2]
    raw = {column.name: from_wire(column, sent[term]) for column, term in apart.items()}
    return raw | (_parse(joined, lines) if joined else {}), sent


def _line(use: Use, columns: Sequence[Column]) -> str:
    values = [
        f"IFNULL({sql.value(use, column)}, '')" if column.nullable else sql.value(use, column) for column in columns
    ]
    # CONCAT_WS skips a NULL, which would leave the line short and fail the parse. The last field is the line's end.
    return f"CONCAT_WS(',', {', '.join(values)}, '\\n')"


def _parse(columns: Sequence[Column], lines: bytes) -> dict[str, pa.Array]:
    types = {column.name: RAW_TYPES.get(column.kind, TEXT) for column in columns}
    if not lines:
        return {name: pa.array([], kind) for name, kind in types.items()}
    table = csv.read_csv(
        pa.BufferReader(lines),
        csv.ReadOptions(use_threads=False, column_names=[*types, ""]),
        csv.ParseOptions(quote_char=False),
        csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return {name: table[name].combine_chunks() for name in types}
