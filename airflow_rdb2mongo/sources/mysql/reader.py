"""Rows from the server as Arrow columns.

The driver makes a Python object of every value, which is most of the cost of reading. So the server joins the columns
whose text cannot hold a comma into one line of CSV, and Arrow parses that.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from airflow_rdb2mongo.columns.decoding import RAW_TYPES, from_wire
from airflow_rdb2mongo.columns.pieces import BYTES, TEXT, Numbers
from airflow_rdb2mongo.columns.schema import INTEGERS, MOMENTS, Column, Kind
from airflow_rdb2mongo.layout.model import Use
from airflow_rdb2mongo.sources.mysql.connection import Connection
from airflow_rdb2mongo.sources.mysql.sql import DIALECT
from airflow_rdb2mongo.sources.source import Fetched

_JOINABLE = (*INTEGERS, Kind.BOOL, Kind.DECIMAL, *MOMENTS, Kind.TIME)


class Projection:
    """A SELECT list, and how its rows become the raw form of `columns` and the bytes of the `others`."""

    def __init__(self, use: Use, columns: Sequence[Column], others: Sequence[str]) -> None:
        joined = [column for column in columns if column.kind in _JOINABLE]
        self._joined = joined = joined if len(joined) > 1 else []
        self._apart = {c: DIALECT.value(use, c) for c in columns if c.kind not in _JOINABLE or not joined}
        # A last field ends the line, which spares the server another CONCAT.
        line = [_line(use, joined, "'\\n'")] if joined else []
        self._terms = list(dict.fromkeys([*self._apart.values(), *others, *line]))
        self.select = f"SELECT {', '.join(self._terms)}"

    def read(self, batches: Iterable[Sequence[tuple[Any, ...]]]) -> Fetched:
        joined, terms = self._joined, self._terms
        if joined and len(terms) == 1:
            sent, lines = {}, _joined(batches, b"")
        else:
            row_type = pa.struct([(str(position), BYTES) for position in range(len(terms))])
            parts = [pa.array(rows, row_type, from_pandas=False) for rows in chain([()], batches)]
            sent = dict(zip(terms, pa.concat_arrays(parts).flatten(), strict=True))
            lines = sent[terms[-1]].buffers()[2]
        raw = {column.name: from_wire(column, sent[term]) for column, term in self._apart.items()}
        return raw | (_parse(joined, lines, "") if joined else {}), sent


def read_by_parent(
    connection: Connection, use: Use, columns: Sequence[Column], clauses: Sequence[str]
) -> Fetched | None:
    """A parent's children as one value, in order of their key. None where they cannot be, or the server cut one."""
    link, key = use.joined, use.table.key
    if link.shape != "array" or link.order or not key or any(column.kind not in INTEGERS for column in key):
        return None
    if any(column.kind not in _JOINABLE for column in columns) or not set(key) <= set(columns):
        return None
    select = f"SELECT GROUP_CONCAT({_line(use, columns)} SEPARATOR '\\n')"
    grouping, parts = f"GROUP BY {DIALECT.qualified(use, link.columns[0])}", []
    for clause in clauses:
        parts.append(_joined(connection.fetch([f"{select} {clause} {grouping}"]), b"\n"))
        if connection.was_warned():  # Nothing else tells of a cut.
            return None
    raw = _parse(columns, b"\n".join(filter(None, parts)))
    # An ORDER BY within GROUP_CONCAT costs the server a sort of each group, and the index mostly gives this order.
    sorting = {column.name: raw[column.name].to_numpy() for column in (*link.columns, *key)}
    if not _is_ascending(list(sorting.values())):
        order = np.lexsort(list(sorting.values())[::-1])
        raw = {name: values.take(order) for name, values in raw.items()}
    return raw, {}


def _joined(batches: Iterable[Sequence[tuple[Any, ...]]], between: bytes) -> bytes:
    return between.join([between.join([lines for (lines,) in rows]) for rows in batches])


def _is_ascending(columns: Sequence[Numbers]) -> bool:
    rises = np.zeros(len(columns[0][1:]), bool)
    for values in reversed(columns):
        rises = (values[1:] > values[:-1]) | ((values[1:] == values[:-1]) & rises)
    return bool(rises.all())


def _line(use: Use, columns: Sequence[Column], *more: str) -> str:
    values = [
        f"IFNULL({DIALECT.value(use, column)}, '')" if column.nullable else DIALECT.value(use, column)
        for column in columns
    ]
    # CONCAT_WS skips a NULL, which would leave the line short and fail the parse.
    return f"CONCAT_WS(',', {', '.join([*values, *more])})"


def _parse(columns: Sequence[Column], lines: bytes, *unread: str) -> dict[str, pa.Array]:
    types = {column.name: RAW_TYPES.get(column.kind, TEXT) for column in columns}
    if not lines:
        return {name: pa.array([], kind) for name, kind in types.items()}
    table = csv.read_csv(
        pa.BufferReader(lines),
        csv.ReadOptions(use_threads=False, column_names=[*types, *unread]),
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
