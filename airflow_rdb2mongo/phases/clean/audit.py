"""The ledger documents for set-aside rows and the originals of changed values."""

from collections.abc import Sequence
from dataclasses import dataclass

import bson
import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.columns import encoder
from airflow_rdb2mongo.columns.named_arrays import Bundle
from airflow_rdb2mongo.columns.decoding import as_sent
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, Numbers, cut, join, raw_items
from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.layout.masking import is_withheld, withheld
from airflow_rdb2mongo.layout.model import Use
from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import group_numbers, identities
from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.targets.mongo.ledger.audit_rows import SET_ASIDE

# A rule's corrections share this many places in the ledger, however many chunks there are.
_SAMPLES_A_CHUNK, _SAMPLED_CHUNKS = 3, 7


@dataclass(frozen=True)
class Kept:
    ids: pa.Array
    heads: pa.Array
    bodies: pa.Array


def row_identities(chunk: Chunk, use: Use, rows: Numbers) -> pa.Array:
    if use.table.key:
        return identities([chunk.raw(use, column).take(rows) for column in use.key], numbered=False)
    groups = None if use is chunk.top else group_numbers(chunk.numbers(use, "groups"))
    return identities([chunk.raw(use, column) for column in use.key], True, groups).take(rows)


def kept_ids(collection: str, path: str, label: str, rows: pa.Array) -> pa.Array:
    prefix = bson_bytes.digest(repr((collection, path, label)).encode())[:8].hex().encode()
    digits = cut(raw_items(rows, "V16").tobytes().hex().encode(), np.arange(len(rows) + 1) * 32)
    return join([prefix, digits], len(rows)).view(TEXT)


def show_key(chunk: Chunk, use: Use, row: int) -> str:
    """For a message. A table without a key has nothing to show but its contents, which stay out of logs."""
    if key := _key(chunk, use):
        return bson_bytes.show(_row(chunk, use, key, np.array([row])).tagged()[0].as_py())
    return "with a key that may be masked" if _storable(use, use.table.key) else "without a key"


def source_rows(chunk: Chunk, use: Use, rows: Numbers) -> encoder.Values:
    """The rows as the source sent them, without omitted columns. They are not masked, so they are for no ledger."""
    return _row(chunk, use, _storable(use, use.columns), rows)


def set_aside_rows(chunk: Chunk, use: Use, reason: str, rows: Numbers) -> Kept:
    ids = kept_ids(chunk.collection.name, use.path, SET_ASIDE, row_identities(chunk, use, rows))
    body = {"row": _kept_row(chunk, use, rows)}
    return _kept(chunk, use, rows, ids, {"kind": SET_ASIDE, "reason": reason}, body, owned=not use.shared)


def originals(
    chunk: Chunk, use: Use, kind: str, field: str, rule: str, rows: Numbers, values: pa.Array, sample: bool
) -> Kept:
    if sample:
        rows, values = rows[:_SAMPLES_A_CHUNK], values[:_SAMPLES_A_CHUNK]
        places = identities(
            [pa.array(np.arange(len(rows)) + chunk.span.number % _SAMPLED_CHUNKS * _SAMPLES_A_CHUNK)], False
        )
    else:
        places = row_identities(chunk, use, rows)
    ids = kept_ids(chunk.collection.name, use.path, f"{kind} {field} {rule}", places)
    body = {} if _may_be_masked(chunk, use, field) else {"original": encoder.from_tagged(values)}
    if not use.table.key:
        body["row"] = _kept_row(chunk, use, rows)
    return _kept(chunk, use, rows, ids, {"kind": kind, "field": field, "reason": rule}, body, owned=not use.shared)


def to_bundle(kept: Sequence[Kept]) -> Bundle:
    return {
        ("kept", name): pa.concat_arrays([pa.array([], kind), *(getattr(item, name) for item in kept)])
        for name, kind in (("ids", TEXT), ("heads", BYTES), ("bodies", BYTES))
    }


def _storable(use: Use, columns: Sequence[Column]) -> list[Column]:
    """An omitted column is stored nowhere, unless the documents have it anyway, as their `_id`."""
    in_id = use.id.columns if use.id and not use.id.hashed else ()
    return [column for column in columns if column.name not in use.omitted or column in in_id]


def _may_be_masked(chunk: Chunk, use: Use, name: str) -> bool:
    """The name is that of a field, or of a joined table, whose original is the value that it was joined on."""
    lineage = chunk.collection.lineage(use.path)
    joins = (child.joined for child in use.children if ".".join(child.joined.name) == name)
    return (
        bool(use.functions)
        or any(is_withheld(lineage, field) for field in use.fields if field.name == name)
        or any(withheld(lineage).intersection(link.parent_columns) for link in joins)
    )


def _key(chunk: Chunk, use: Use) -> list[Column]:
    """Where a part of it is withheld, the row's `_id` or its parent's key helps to find the row."""
    hidden, key = withheld(chunk.collection.lineage(use.path)), use.table.key
    if hidden.intersection(key) or (use.functions and not key):
        key += (use.id.columns if use.id else ()) + (use.link.columns if use.link else ())
    return [column for column in _storable(use, list(dict.fromkeys(key))) if column not in hidden]


def _kept_row(chunk: Chunk, use: Use, rows: Numbers) -> encoder.Values:
    if use.functions:
        return _row(chunk, use, _key(chunk, use), rows)
    hidden = withheld(chunk.collection.lineage(use.path))
    return _row(chunk, use, [column for column in _storable(use, use.columns) if column not in hidden], rows)


def _row(chunk: Chunk, use: Use, columns: Sequence[Column], rows: Numbers) -> encoder.Values:
    values = {column.name: as_sent(column, chunk.raw(use, column).take(rows)).encode() for column in columns}
    return encoder.document_of(values, len(rows))


def _kept(
    chunk: Chunk,
    use: Use,
    rows: Numbers,
    ids: pa.Array,
    about: dict[str, str],
    body: dict[str, encoder.Values],
    owned: bool,
) -> Kept:
    # Several chunks may keep one shared row, so none of them may take it away again.
    head = {"chunk": chunk.span.number if owned else None, "path": use.path, "table": use.table.name, **about}
    body = {"key": _row(chunk, use, _key(chunk, use), rows), **body}
    elements = [piece for name, values in body.items() for piece in values.named(encoder.c_string(name))]
    return Kept(ids, join([bson.encode(head)[4:-1]], len(rows)), join(elements, len(rows)))
