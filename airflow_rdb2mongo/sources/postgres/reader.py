"""Rows from the server as Arrow columns. COPY sends them as CSV, so no Python object is made for a value."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
from pyarrow import csv

from airflow_rdb2mongo.columns.decoding import RAW_TYPES, from_printed
from airflow_rdb2mongo.columns.pieces import BYTES
from airflow_rdb2mongo.columns.schema import Column, Kind
from airflow_rdb2mongo.layout.model import Use
from airflow_rdb2mongo.sources.postgres.sql import DIALECT
from airflow_rdb2mongo.sources.source import Fetched

_LARGEST_BLOCK = 2**31 - 1


class Projection:
    """A SELECT list, and how its rows become the raw form of `columns` and the bytes of the `others`."""

    def __init__(self, use: Use, columns: Sequence[Column], others: Sequence[str]) -> None:
        self._columns, self._others = columns, list(dict.fromkeys(others))
        self.select = f"SELECT {', '.join([*(DIALECT.value(use, column) for column in columns), *self._others])}"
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
        raw = {
            column.name: from_printed(column, values) if values.type == BYTES else values
            for column, values in zip(self._columns, sent, strict=False)
        }
        return raw, dict(zip(self._others, sent[len(self._columns) :], strict=True))
