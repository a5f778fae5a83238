"""Encode a table node's own fields and ids, and put members together as documents."""

from collections.abc import Iterator
from typing import TypeAlias

import pyarrow as pa

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import group_numbers, make_ids
from airflow_rdb2mongo.columns import encoder
from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.encoder import Values
from airflow_rdb2mongo.columns.fragments import Numbers
from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.fields import usable
from airflow_rdb2mongo.layout.model import TableNode

# The fields of some documents, in order: each one's path, and its value in each document.
Members: TypeAlias = list[tuple[tuple[str, ...], Values]]


def encode_ids(chunk: Chunk, node: TableNode, rows: Numbers) -> Values:
    assert node.id is not None
    groups = group_numbers(chunk.grouping(node)[0]) if node.link and node.id.numbered else None
    ids = make_ids(node.id, [chunk.raw(node, column) for column in node.id.columns], chunk.collection.zone, groups)
    return ids if len(rows) == ids.count else ids.take(rows)


def encode_fields(chunk: Chunk, node: TableNode, rows: Numbers) -> Members:
    members: Members = []
    for path, cells, omit_nulls, has_micros in _fields(chunk, node):
        cells = cells if len(rows) == len(cells) else cells.take(rows)
        members.append((path, cells.encode(omit_nulls)))
        if has_micros:
            members.append((node.style.micros_path(path), encoder.micros(cells.values)))
    return members


def document(members: Members, count: int) -> Values:
    """Dotted names make a sub-document, which stands where its first field does."""
    by_name: dict[str, Members] = {}
    for path, values in members:
        by_name.setdefault(path[0], []).append((path[1:], values))
    for name, inner in by_name.items():
        if len(inner) > 1 and not all(path for path, _ in inner):  # Declared fields were checked with the mapping.
            raise DataError(f'A <python> function gave the column "{name}", which clashes with another field.')
    return encoder.document_of(
        {name: document(inner, count) if inner[0][0] else inner[0][1] for name, inner in by_name.items()}, count
    )


def _fields(chunk: Chunk, node: TableNode) -> Iterator[tuple[tuple[str, ...], Cells, bool, bool]]:
    """Each stored field's path and cells, whether its nulls are left out, and whether its microseconds follow it."""
    if not node.functions:
        for position, field in enumerate(node.fields):
            if not field.hidden:
                yield field.path, chunk.cells(node, position), field.rules.omit_nulls, field.has_micros
        return
    validated, by_name = chunk.validation(node), {field.name: field.rules for field in node.fields}
    for name, cells in validated.returned.items():
        # A returned column keeps the rules of the field that it was, under whatever name.
        path, rules = tuple(name.split(".")), by_name.get(validated.origins.get(name, name))
        if not all(map(usable, path)):
            raise DataError(
                f'A <python> function of "{node.path}" gave the column "{name}", a name that MongoDB cannot use.'
            )
        has_micros = pa.types.is_timestamp(cells.values.type) and not (rules or node.style).drop_micros
        yield path, cells, rules.omit_nulls if rules else node.omit_nulls, has_micros
