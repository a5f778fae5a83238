"""Rows from the server as Arrow columns. COPY sends them as CSV, so no Python object is made for a value."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from airflow_rdb2mongo.columns.decoding import NOT_UNICODE, RAW_TYPES, from_printed
from airflow_rdb2mongo.columns.fragments import BYTES, from_hex, mask
from airflow_rdb2mongo.columns.schema import Column, Kind
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.sources.postgres.large_objects import Contents, refuse_unsent
from airflow_rdb2mongo.sources.postgres.sql import PostgresDialect, holds_text, stored_bytes
from airflow_rdb2mongo.sources.source import Fetched

_LARGEST_BLOCK = 2**31 - 1


class Projection:
    """A SELECT list, and how its rows become the raw form of `columns` and the bytes of the `others`."""

    def __init__(self, sql: PostgresDialect, node: TableNode, columns: Sequence[Column], others: Sequence[str]) -> None:
        self._sql, self._node, self._columns, self._others = sql, node, columns, list(dict.fromkeys(others))
        self.select = f"SELECT {', '.join([*map(self._selected, columns), *self._others])}"
        kinds = [BYTES if each.kind is Kind.BOOL else RAW_TYPES.get(each.kind, BYTES) for each in columns]
        self._types = {str(at): kind for at, kind in enumerate([*kinds, *[BYTES] * len(self._others)])}

    def read(self, blocks: Iterable[bytearray]) -> Fetched:
        # Without a header, Arrow would take a first value's U+FEFF for a byte order mark.
        data = b"".join([",".join(self._types).encode(), b"\n", *blocks])
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=min(len(data) + 1, _LARGEST_BLOCK)),
            csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=self._types, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
            ),
        )
        sent = [values.chunk(0) if values.num_chunks == 1 else values.combine_chunks() for values in table.columns]
        by_name = {column.name: values for column, values in zip(self._columns, sent, strict=False)}
        raw = {column.name: self._raw(column, by_name) for column in self._columns}
        return raw, dict(zip(self._others, sent[len(self._columns) :], strict=True))

    def _selected(self, column: Column) -> str:
        """Where the server may be unable to convert text: `t` and the text, or else `b` and its bytes in hex."""
        value = self._sql.value(self._node, column)
        if not (self._sql.unconvertible and holds_text(column)):
            return value
        printed = f'(concat({value}) COLLATE "C")'  # A cast to text would drop a char's padding.
        return (
            f"CASE WHEN {printed} ~ {self._sql.unconvertible} THEN 'b' || encode({stored_bytes(printed)}, 'hex') "
            f"WHEN num_nonnulls({value}) = 1 THEN 't' || {printed} END"
        )

    def _raw(self, column: Column, sent: dict[str, pa.Array]) -> pa.Array:
        values = sent[column.name]
        if isinstance(column, Contents):
            refuse_unsent(self._node.table, column, sent)
        if holds_text(column):
            values = _untagged(values) if self._sql.unconvertible else _unlike_the_mark(values)
        return from_printed(column, values) if values.type == BYTES else values


def _untagged(tagged: pa.Array) -> pa.Array:
    is_bytes, values = mask(pc.starts_with(tagged, "b")), pc.binary_replace_slice(tagged, 0, 1, b"")
    if not is_bytes.any():
        return values
    return pc.replace_with_mask(values, pa.array(is_bytes), _marked(from_hex(values.filter(is_bytes))))


def _unlike_the_mark(values: pa.Array) -> pa.Array:
    """Text in SQL_ASCII may start with the very byte that marks stored bytes, and would then lose it."""
    alike = pc.starts_with(values, NOT_UNICODE)
    return pc.if_else(alike, _marked(values), values) if alike.true_count else values


def _marked(stored: pa.Array) -> pa.Array:
    return pc.binary_replace_slice(stored, 0, 0, NOT_UNICODE)
