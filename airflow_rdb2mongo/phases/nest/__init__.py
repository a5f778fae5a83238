"""Assemble a chunk's rows into BSON documents, column by column."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import group_numbers, make_ids
from airflow_rdb2mongo.columns import bson_bytes, encoder
from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.decoding import decode, decode_key
from airflow_rdb2mongo.columns.encoder import Values
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, Numbers, join, sizes
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.fields import usable
from airflow_rdb2mongo.layout.members import micros_path
from airflow_rdb2mongo.layout.model import Link, TableNode
from airflow_rdb2mongo.phases.clean import MIGRATED, audit, blank_failures, clean, imbalance
from airflow_rdb2mongo.phases.clean.row_outcomes import RowOutcome
from airflow_rdb2mongo.phases.validate.blanks import blank_row
from airflow_rdb2mongo.phases.validate.calls import rules_of
from airflow_rdb2mongo.results import Problem

_Members: TypeAlias = list[tuple[tuple[str, ...], Values]]
_ABSENT = Values(1, encoder.ABSENT, [])


def nest(chunk: Chunk) -> NamedArrays:
    for message in blank_failures(chunk):  # In a dry run, which has its account by now and can go on.
        raise DataError(message)
    if chunk.is_orphan_scan:
        return _output(pa.array([], BYTES), pa.array([], BYTES), [])
    root = chunk.top
    rows = _migrated(chunk, root)
    ids = _ids(chunk, root, rows)
    tagged = ids.tagged()
    _refuse_repeats(chunk, tagged, rows)
    documents = _document([(("_id",), ids), *_members(chunk, root, rows)], len(rows))
    too_large = sizes(documents.payload, len(rows)) > encoder.MAX_DOCUMENT_BYTES
    built = join(documents.payload, len(rows))
    _balance(chunk, root, chunk.stands_for(root, rows) if root.is_grouped else len(built))
    if not too_large.any():
        return _output(tagged, built, [])
    problems = [_too_large(built[row].as_py(), root) for row in np.flatnonzero(too_large)]
    lengths = {("documents", "too large"): pc.binary_length(built).filter(too_large)}
    refused: NamedArrays = {(root.path, "refused", "its document is over 16 MiB"): pa.array(rows[too_large])}
    output = _output(tagged.filter(~too_large), built.filter(~too_large), problems)
    return refused | clean(chunk.plus(refused)) | lengths | output


def problems(chunk: Chunk) -> list[Problem]:
    return [Problem(**json.loads(text)) for text in chunk.data["documents", "problems"].to_pylist()]


def _output(ids: pa.Array, documents: pa.Array, problems: list[Problem]) -> NamedArrays:
    return {
        ("documents", "id"): ids,
        ("documents", "bson"): documents,
        ("documents", "digest"): bson_bytes.digests(documents),
        ("documents", "problems"): pa.array([json.dumps(asdict(problem)) for problem in problems], TEXT),
    }


def _migrated(chunk: Chunk, node: TableNode) -> Numbers:
    return np.flatnonzero(chunk.numbers(node, "fate") == RowOutcome.MIGRATED.value)


def _balance(chunk: Chunk, node: TableNode, placed: int) -> None:
    """What the account calls migrated, against what went into the documents."""
    migrated = sum(chunk.data.get((node.path, "count", MIGRATED), pa.array([])).to_pylist())
    if placed != migrated:
        raise imbalance(node, f"{migrated:,} of a chunk count as migrated, and {placed:,} are in its documents")


def _ids(chunk: Chunk, node: TableNode, rows: Numbers) -> Values:
    assert node.id is not None
    groups = group_numbers(chunk.numbers(node, "groups")) if node.link and node.id.numbered else None
    ids = make_ids(node.id, [chunk.raw(node, column) for column in node.id.columns], chunk.collection.zone, groups)
    return ids if len(rows) == ids.count else ids.take(rows)


def _fields(chunk: Chunk, node: TableNode) -> Iterator[tuple[tuple[str, ...], Cells, bool, bool]]:
    """Each stored field's path and cells, whether its nulls are left out, and whether its microseconds follow it."""
    if not node.functions:
        for position, field in enumerate(node.fields):
            if not field.hidden:
                yield field.path, chunk.field(node, position), field.rules.omit_nulls, field.has_micros
    for name, cells in chunk.returned(node).items():
        path, rules = tuple(name.split(".")), rules_of(chunk, node, name)
        if not all(map(usable, path)):
            raise DataError(
                f'A <python> function of "{node.path}" gave the column "{name}", a name that MongoDB cannot use.'
            )
        has_micros = pa.types.is_timestamp(cells.values.type) and not (rules and rules.drop_micros)
        yield path, cells, rules.omit_nulls if rules else node.omit_nulls, has_micros


def _members(chunk: Chunk, node: TableNode, rows: Numbers) -> _Members:
    members: _Members = []
    for path, cells, omit_nulls, has_micros in _fields(chunk, node):
        cells = cells if len(rows) == len(cells) else cells.take(rows)
        members.append((path, cells.encode(omit_nulls)))
        if has_micros:
            members.append((micros_path(path), encoder.micros(cells.values)))
    for child in node.children:
        members += _joined(chunk, node, rows, child)
    return members


def _joined(chunk: Chunk, parent: TableNode, parent_rows: Numbers, node: TableNode) -> _Members:
    """A child table's part of each parent."""
    link, rows = node.joined, _migrated(chunk, node)
    groups, slots = chunk.numbers(node, "groups"), chunk.numbers(node, "slot")
    if len(rows) < chunk.size(node):
        groups = np.searchsorted(rows, groups)
    if len(parent_rows) < len(slots):
        slots = slots[parent_rows]
    lengths = np.diff(groups)
    if not node.shared:
        placed = np.zeros(len(lengths), bool)
        placed[slots] = True
        _balance(chunk, node, int(lengths[placed].sum()))
    if link.shape == "array":
        if np.array_equal(slots, np.arange(len(groups) - 2)):  # each parent has the next group: nothing to gather
            return [(link.name, encoder.arrays(_items(chunk, node, rows), groups[:-1]))]
        return [(link.name, encoder.arrays(_items(chunk, node, rows), groups).take(slots))]
    if lengths.max() > 1:
        row = int(parent_rows[np.argmax(lengths[slots])])
        raise DataError(
            f'as="{link.shape}" allows one row of "{node.table.name}", but the row '
            f"{audit.show_key(chunk, parent, row)} of "
            f'"{parent.table.name}" has {lengths.max():,}. Use as="array", or limit="1" with order-by.'
        )
    # A parent without a match takes the extra item at the end.
    chosen = np.where(lengths > 0, groups[:-1], len(rows))[slots]
    if link.shape == "object":
        return [(link.name, _gather(_items(chunk, node, rows), chosen, _no_match(link)))]
    blanks = dict(_blanks(chunk, node)) if chosen.max(initial=-1) == len(rows) else {}
    if not len(rows):  # A function that has seen no rows has given no columns.
        return [(path, blank.take(chosen)) for path, blank in blanks.items()]
    return [(path, _gather(values, chosen, blanks.get(path, _ABSENT))) for path, values in _members(chunk, node, rows)]


def _no_match(link: Link) -> Values:
    if link.shape == "array":
        return encoder.document([], 1, encoder.ARRAY)
    return _ABSENT if link.omit_null else encoder.nulls(1)


def _blanks(chunk: Chunk, node: TableNode) -> _Members:
    """What the fields of a merged table hold where it has no row: one value each."""
    blanks = _members(blank_row(chunk, node), replace(node, children=()), np.arange(1))
    for child in node.children:
        link = child.joined
        blanks += _blanks(chunk, child) if link.shape == "merge" else [(link.name, _no_match(link))]
    return blanks


def _gather(items: Values, chosen: Numbers, blank: Values) -> Values:
    if chosen.max(initial=-1) < items.count:
        return items.take(chosen)
    payload = pa.concat_arrays([join(items.payload, items.count), join(blank.payload, 1)])
    return Values(items.count + 1, np.append(items.each_tag(), blank.each_tag()), [payload]).take(chosen)


def _items(chunk: Chunk, node: TableNode, rows: Numbers) -> Values:
    if node.id:
        return _ids(chunk, node, rows)
    if node.value is None:
        return _document(_members(chunk, node, rows), len(rows))
    column, zone = node.value, chunk.collection.zone
    values = chunk.raw(node, column).take(rows)
    # An element of an array has no neighbour to hold its microseconds.
    return (decode_key(column, values, zone) if column.holds_micros else decode(column, values, zone).cells).encode()


def _document(members: _Members, count: int) -> Values:
    """Dotted names make a sub-document, which stands where its first field does."""
    by_name: dict[str, _Members] = {}
    for path, values in members:
        by_name.setdefault(path[0], []).append((path[1:], values))
    for name, inner in by_name.items():
        if len(inner) > 1 and not all(path for path, _ in inner):  # Declared fields were checked with the mapping.
            raise DataError(f'A <python> function gave the column "{name}", which clashes with another field.')
    return encoder.document_of(
        {name: _document(inner, count) if inner[0][0] else inner[0][1] for name, inner in by_name.items()}, count
    )


def _refuse_repeats(chunk: Chunk, ids: pa.Array, rows: Numbers) -> None:
    """A declared key is no proof: that of a MERGE table, or of one with heirs, holds only within each part."""
    root = chunk.top
    assert root.id is not None
    if root.id.numbered or _ascends(chunk.raw(root, root.id.columns[0])):
        return
    encoded = pc.dictionary_encode(ids)
    if len(encoded.dictionary) == len(ids):
        return
    codes = encoded.indices.to_numpy()
    first, second = np.flatnonzero(codes == np.bincount(codes).argmax())[:2]
    keys = " and ".join(audit.show_key(chunk, root, int(rows[row])) for row in (first, second))
    cure = 'Name columns that are unique in id="...", or use id="objectid".'
    if set(root.id.columns) == set(root.table.key):
        cure = (
            "The source does not keep this table's key unique. Migrate the tables that it is made of one by one, "
            'or name columns that are unique in id="...".'
        )
    raise DataError(
        f'Two rows of "{root.table.name}"{f", {keys}," if root.table.key else ""} have the _id '
        f"{bson_bytes.show(ids[first].as_py())}. {cure}"
    )


def _ascends(values: pa.Array) -> bool:
    if not pa.types.is_integer(values.type) or values.null_count:
        return False
    numbers = values.to_numpy()
    return bool((numbers[1:] > numbers[:-1]).all())


def _too_large(document: bytes, root: TableNode) -> Problem:
    name, value = max(bson_bytes.elements(document), key=lambda element: len(element[1]))
    while value[0] in (encoder.DOCUMENT, encoder.ARRAY):
        inner, largest = max(bson_bytes.elements(value[1:]), key=lambda element: len(element[1]), default=("", b""))
        if value[0] == encoder.ARRAY and len(largest) <= encoder.MAX_DOCUMENT_BYTES:
            break
        name, value = f"{name}.{inner}", largest or b"\0"
    cure = "Use <ref> instead of <embed> for it" if value[0] == encoder.ARRAY else "Omit that column"
    if any(".".join(node.joined.name) == name and (node.id or node.value) for node in root.children):
        cure = "Give its <ref> a where= or a limit=, or look these rows up by an <index> on their own collection"
    what = "array" if value[0] == encoder.ARRAY else "field"
    return Problem(
        "too large",
        f"the document would be {len(document) / 2**20:.1f} MiB, over MongoDB's 16 MiB, and was not written. "
        "Its largest "
        f'{what} is "{name}" ({len(value) / 2**20:.1f} MiB). {cure}.',
        bson_bytes.show(bson_bytes.id_of(document)),
        name,
    )
