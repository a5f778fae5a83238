"""Rows from the server as Arrow columns.

The driver makes a Python object of every value, which is most of the cost of reading. So the server joins the columns
whose text cannot hold a comma into one line of CSV, and Arrow parses that.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from airflow_rdb2mongo.columns.decoding import RAW_TYPES, from_wire
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, Numbers
from airflow_rdb2mongo.columns.schema import INTEGERS, MOMENTS, Column, Kind
from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.sources.mysql.connection import Connection
from airflow_rdb2mongo.sources.mysql.cuts import RAISE_PACKET, Cut
from airflow_rdb2mongo.sources.mysql.sql import AMBIGUOUS, DIALECT, TOO_LONG, UNICODE
from airflow_rdb2mongo.sources.source import Fetched

_JOINABLE = (*INTEGERS, Kind.BOOL, Kind.DECIMAL, *MOMENTS, Kind.TIME)
# A last field ends the line, which spares the server another CONCAT.
_LINE_END = "_binary'\\n'"


class Projection:
    """A SELECT list, and how its rows become the raw form of `columns` and the bytes of the `others`."""

    def __init__(self, node: TableNode, columns: Sequence[Column], others: Sequence[str]) -> None:
        joined = [column for column in columns if column.kind in _JOINABLE]
        self._table = node.table.name
        self._through_clock = [column for column in columns if column.through_clock and node.session_zone]
        self._joined = joined = joined if len(joined) > 1 else []
        self._apart = {c: DIALECT.value(node, c) for c in columns if c.kind not in _JOINABLE or not joined}
        line = [_line(node, joined)] if joined else []
        self._terms = list(dict.fromkeys([*self._apart.values(), *others, *line]))
        self.select = f"SELECT {', '.join(self._terms)}"

    def read(self, batches: Iterable[Sequence[tuple[Any, ...]]]) -> Fetched:
        joined, terms = self._joined, self._terms
        if joined and len(terms) == 1:
            sent, lines = {}, b"".join([b"".join([line for (line,) in rows]) for rows in batches])
        else:
            row_type = pa.struct([(str(position), BYTES) for position in range(len(terms))])
            parts = [pa.array(rows, row_type, from_pandas=False) for rows in chain([()], batches)]
            sent = dict(zip(terms, pa.concat_arrays(parts).flatten(), strict=True))
            lines = sent[terms[-1]].buffers()[2]
        for column, term in self._apart.items():
            self._refuse_if_too_long(column, sent[term])
        raw = {column.name: from_wire(column, sent[term]) for column, term in self._apart.items()}
        raw |= _parse(joined, lines) if joined else {}
        for column in self._through_clock:
            self._refuse_if_ambiguous(column, raw[column.name])
        return raw, sent

    def _refuse_if_ambiguous(self, column: Column, raw: pa.Array) -> None:
        if pc.equal(raw, AMBIGUOUS).true_count:
            raise DataError(
                f'"{self._table}.{column.name}" has a TIMESTAMP in an hour that the clock repeats, and through a view '
                "MySQL does not say which of the two it is. If the view converts no TIMESTAMP, grant SHOW VIEW and "
                "SELECT on its tables to let that show. Otherwise have it give UNIX_TIMESTAMP of the column, and read "
                'that with type="date" format="%s".'
            )

    def _refuse_if_too_long(self, column: Column, sent: pa.Array) -> None:
        """MySQL sends a JSON value that is past max_allowed_packet as empty text, which no JSON is."""
        stand_in = b"" if column.type_name == "json" else TOO_LONG if column.charset not in UNICODE else None
        if column.is_long and stand_in is not None and pc.equal(sent, pa.scalar(stand_in, BYTES)).true_count:
            raise Cut("a value is longer than max_allowed_packet", RAISE_PACKET).error(f'"{self._table}.{column.name}"')


def read_by_parent(
    connection: Connection,
    node: TableNode,
    columns: Sequence[Column],
    clauses: Sequence[str],
    after: Callable[[str], None],
) -> Fetched | None:
    """A parent's children as one value, in order of their key. None where they cannot be, or the server cut one.

    `after` is called with each clause, once it has been read whole.
    """
    link, key = node.joined, node.table.key
    if not link.traits.is_array or link.order or not key or any(column.kind not in INTEGERS for column in key):
        return None
    if any(column.kind not in _JOINABLE for column in columns) or not set(key) <= set(columns):
        return None
    select = f"SELECT GROUP_CONCAT({_line(node, columns)} SEPARATOR ''), COUNT(*)"
    grouping, parts = f"GROUP BY {DIALECT.qualified(node, link.columns[0])}", []
    for clause in clauses:
        for rows in connection.fetch(f"{select} {clause} {grouping}"):
            lines, counts = zip(*rows, strict=True)
            parts.append(b"".join(lines))
            if parts[-1].count(b"\n") != sum(map(int, counts)):  # Any cut takes at least the end of the last line.
                return None
        after(clause)
    raw = _parse(columns, b"".join(parts))
    # An ORDER BY within GROUP_CONCAT costs the server a sort of each group, and the index mostly gives this order.
    sorting = {column.name: raw[column.name].to_numpy() for column in (*link.columns, *key)}
    if not _is_ascending(list(sorting.values())):
        order = np.lexsort(list(sorting.values())[::-1])
        raw = {name: values.take(order) for name, values in raw.items()}
    return raw, {}


def _is_ascending(columns: Sequence[Numbers]) -> bool:
    rises = np.zeros(len(columns[0][1:]), bool)
    for values in reversed(columns):
        rises = (values[1:] > values[:-1]) | ((values[1:] == values[:-1]) & rises)
    return bool(rises.all())


def _line(node: TableNode, columns: Sequence[Column]) -> str:
    values = [
        f"IFNULL({DIALECT.value(node, column)}, _binary'')" if column.nullable else DIALECT.value(node, column)
        for column in columns
    ]
    # CONCAT_WS skips a NULL, which would leave the line short and fail the parse. Bytes need no conversion.
    return f"CONCAT_WS(_binary',', {', '.join([*values, _LINE_END])})"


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
