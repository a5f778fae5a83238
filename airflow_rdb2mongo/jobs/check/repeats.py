"""For a dry run: rows, of any chunks and parts, that would have one `_id` or one value under a unique index."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import bson
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.chunk import Chunk, Span
from airflow_rdb2mongo.chunks.identity import id_cells, identities
from airflow_rdb2mongo.chunks.row_keys import show_key
from airflow_rdb2mongo.columns import bson_bytes, encoder
from airflow_rdb2mongo.columns.cells import Cells, each_distinct
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, Mask, Numbers, raw_items
from airflow_rdb2mongo.columns.schema import Kind, Part
from airflow_rdb2mongo.engine.row_sets import RowSets
from airflow_rdb2mongo.layout.index_filters import folded, matches
from airflow_rdb2mongo.layout.index_model import Index
from airflow_rdb2mongo.layout.model import Collection, TableNode
from airflow_rdb2mongo.layout.moves import SPELLINGS_CURE, can_move, has_spellings
from airflow_rdb2mongo.results import Problem

# What is remembered of a row: a digest of its value, and which chunk to read again should that repeat.
_RECORD = np.dtype([("value", "V12"), ("chunk", "<u4")])
_NAMED = 3


@dataclass(frozen=True)
class _Row:
    """`key` and `id` are as a message shows them."""

    root: TableNode
    key: str
    id: str


@dataclass(frozen=True)
class _Unique:
    """Without an index, it is `_id`."""

    index: Index | None

    def records(self, chunk: Chunk) -> tuple[Numbers, Numbers]:
        """A record for each document that has a value, and its position among the documents."""
        rows = chunk.migrated(chunk.top)
        columns = [cells.take(rows) for cells in self._columns(chunk)]
        if not (columns and len(rows)):
            return np.empty(0, _RECORD), rows[:0]
        if self.index and self.index.locale:
            columns = [_without_case(cells, self.index.locale) for cells in columns]
        encoded = [cells.encode() for cells in columns]
        counted = _within_filter(self.index, chunk) if self.index else np.ones(len(rows), bool)
        for values in encoded if self.index else ():  # The index leaves nulls out, and holds an array by its elements.
            counted &= ~np.isin(values.each_tag(), (encoder.NULL, encoder.ARRAY))
        spelled = [_comparable(cells, values) for cells, values in zip(columns, encoded, strict=True)]
        return raw_items(identities(spelled, numbered=False), _RECORD)[counted], np.flatnonzero(counted)

    def _columns(self, chunk: Chunk) -> list[Cells]:
        """None of them for an index that reaches beyond the fields of the collection's own table."""
        root, rule = chunk.top, chunk.top.id
        assert rule is not None
        if self.index is None and rule.hashed:
            return [Cells(identities([chunk.raw(root, column) for column in rule.columns], numbered=False))]
        if self.index is None:
            return id_cells(rule, [chunk.raw(root, column) for column in rule.columns], chunk.collection.zone)
        fields = dict(chunk.validation(root).returned)
        for position, field in () if root.functions else enumerate(root.fields):
            if not field.hidden:
                fields[".".join(field.path)] = chunk.cells(root, position)
        names = [name for name, _ in self.index.keys]
        return [fields[name] for name in names] if fields.keys() >= set(names) else []

    def message(self, found: Sequence[_Row]) -> str:
        root, tables = found[0].root, list(dict.fromkeys(f'"{row.root.table.name}"' for row in found))
        keys = f", {' and '.join(row.key for row in found)}," if root.table.key else ""
        rows = f"Two rows of {' and '.join(tables)}{keys}"
        if self.index:
            names = ", ".join(name for name, _ in self.index.keys)
            names += " but for case" if self.index.locale else ""
            return f'{rows} have the same {names}, whose <index> is unique. Mend the rows, or remove unique="true".'
        assert root.id is not None
        cure = 'Name columns that are unique in id="...", or use id="objectid".'
        if len(tables) > 1:
            columns = ", ".join(column.name for column in root.id.columns)
            cure = f'To tell the parts apart, write id="_part, {columns}" on the <collection>.'
        elif has_spellings(root.id):
            cure = SPELLINGS_CURE
        elif set(root.id.columns) == set(root.table.key):
            cure = 'The source does not keep this key unique. Name columns that are unique in id="...".'
        return f"{rows} have the _id {found[0].id}. {cure}"


class Repeats:
    """`build` gives a span's chunks again, with their documents. It is called only where something repeats."""

    def __init__(self, parts: Sequence[Collection], build: Callable[[Span], Iterator[Chunk]]) -> None:
        """`parts` are all that are stored in one collection."""
        self._build = build
        uniques = [_Unique(index) for index in parts[0].indexes if index.unique]
        if any(_may_escape_nest(part.root, has_siblings=len(parts) > 1) for part in parts):
            uniques.insert(0, _Unique(None))
        self._seen = {unique: RowSets() for unique in uniques}
        # A set holds a record once, so what repeats inside a chunk is noted as it passes.
        self._within: dict[_Unique, list[tuple[bytes, list[int]]]] = {unique: [] for unique in uniques}
        self._spans: list[Span] = []

    def add(self, chunk: Chunk) -> None:
        if chunk.is_orphan_scan or not self._seen:
            return
        for unique, seen in self._seen.items():
            records, _ = unique.records(chunk)
            records["chunk"] = len(self._spans)
            within = self._within[unique]
            within += islice(_repeated(records), _NAMED - len(within))
            seen.add(
                {(): pa.Array.from_buffers(bson_bytes.DIGEST, len(records), [None, pa.py_buffer(records.tobytes())])}
            )
        self._spans.append(chunk.span)

    def problems(self) -> Iterator[Problem]:
        """The first few of each kind."""
        for unique in self._seen:
            yield from islice(self._confirmed(unique), _NAMED)

    def _confirmed(self, unique: _Unique) -> Iterator[Problem]:
        """A row that moved to another chunk while the table was read was seen twice, and is now found once."""
        named = set()
        for value, numbers in self._suspects(unique):
            found = list(islice(self._rows_with(unique, value, numbers), 2))
            if len(found) == 2 and value not in named:
                named.add(value)
                yield Problem("error", unique.message(found))

    def _suspects(self, unique: _Unique) -> Iterator[tuple[bytes, list[int]]]:
        yield from self._within[unique]
        for part in self._seen[unique].slices():
            for records in part.values():
                yield from _repeated(raw_items(records, _RECORD))

    def _rows_with(self, unique: _Unique, value: bytes, numbers: list[int]) -> Iterator[_Row]:
        for chunk in (chunk for number in numbers for chunk in self._build(self._spans[number])):
            records, positions = unique.records(chunk)
            for at in positions[records["value"] == np.void(value)].tolist():
                key = show_key(chunk, chunk.top, int(chunk.migrated(chunk.top)[at]))
                yield _Row(chunk.top, key, bson_bytes.show(chunk.nested.built.ids[at].as_py()))


def _may_escape_nest(root: TableNode, has_siblings: bool) -> bool:
    """`nest` finds equal bytes within a chunk, and rows with one `_id` share a chunk if chunks are cut on `_id`."""
    assert root.id is not None
    if root.id.numbered:
        return False
    if has_siblings and not any(isinstance(column, Part) for column in root.id.columns):
        return True
    has_any_scale = any(column.kind is Kind.DECIMAL and not column.precision for column in root.id.columns)
    return has_any_scale or can_move(root)


def _within_filter(index: Index, chunk: Chunk) -> Mask:
    """For each of the chunk's documents. A filter may test any field, so they are decoded."""
    documents = chunk.nested.built.bson
    if not index.condition:
        return np.ones(len(documents), bool)
    conditions = bson.decode(index.condition)
    decoded = (bson.decode(each.as_py(), bson_bytes.ANY_DATE) for each in documents)
    return np.array([matches(conditions, each, index.locale) for each in decoded], bool)


def _without_case(cells: Cells, locale: str) -> Cells:
    if cells.values.type != TEXT:
        return cells
    return Cells(each_distinct(cells.values, lambda text: folded(text, locale), TEXT), cells.overrides)


def _comparable(cells: Cells, encoded: encoder.Values) -> pa.Array:
    """To MongoDB, 1.0 and 1.00 are one value. So are one part's int32 and another's int64."""
    if pa.types.is_integer(cells.values.type):
        digits = cells.values.cast(TEXT).view(BYTES)
        return digits if cells.overrides is None else pc.coalesce(cells.overrides, digits)
    if not pa.types.is_decimal(cells.values.type):
        return encoded.tagged()
    return pc.coalesce(cells.values.cast(TEXT).view(BYTES), encoded.tagged())


def _repeated(records: Numbers) -> Iterator[tuple[bytes, list[int]]]:
    """Each value that several records have, with their chunks."""
    values = pa.Array.from_buffers(pa.binary(12), len(records), [None, pa.py_buffer(records["value"].tobytes())])
    codes = pc.dictionary_encode(values).indices.to_numpy()
    for code in np.flatnonzero(np.bincount(codes) > 1):
        own = records[codes == code]
        yield own["value"][0].tobytes(), np.unique(own["chunk"]).tolist()
