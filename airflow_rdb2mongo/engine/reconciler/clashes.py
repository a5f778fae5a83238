"""Writes that a unique index refused: those that only need another order are made, and the rest are named."""

import os
import tempfile
from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.columns.fragments import BYTES, mask
from airflow_rdb2mongo.columns.schema import Part
from airflow_rdb2mongo.engine.chunk_page import ChunkPage
from airflow_rdb2mongo.engine.parts import siblings
from airflow_rdb2mongo.engine.reconciler import swaps
from airflow_rdb2mongo.engine.reconciler.moves import in_groups
from airflow_rdb2mongo.engine.reconciler.rereading import Chunks
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.layout.moves import SPELLINGS_CURE, has_spellings
from airflow_rdb2mongo.results import Problem
from airflow_rdb2mongo.targets.base import UNFIT, Blockers

_FOREIGN = (
    "a document that this migration did not write has this _id. It was left alone; the row was not migrated. If the "
    "ledger has only lost track of it, `run --adopt` takes it over where it equals the row."
)


def resolve_clashes(chunks: Chunks) -> None:
    """Read the chunks with clashes again: the value in a write's way may have been deleted or changed since."""
    with tempfile.TemporaryFile() as file:
        clashing = _Clashing(chunks, file)
        chunks.read_again(chunks.having(lambda record: record.clashing), clashing.note)
        waiting = clashing.blockers()
        # A document that is in the way may only be out of date, if its row changed after its chunk was read.
        if in_the_way := {key for blockers in waiting.values() for key in blockers} - waiting.keys():
            holders = [page for page, _ in chunks.holding(pa.array(in_the_way, BYTES)) if not page.record.clashing]
            if outdated := [page for page in holders if page.record.number in chunks.spans]:
                chunks.read_again(outdated, clashing.note)
                waiting = clashing.blockers()
        if steps := swaps.plan({key: blockers for key, blockers in waiting.items() if key in clashing.stored}):
            chunks.door.swap(chunks.having(lambda record: record.clashing), steps, clashing.document)
        if steps or not all(waiting.values()):
            chunks.read_again(chunks.having(lambda record: record.clashing))


def deletes_that_help(chunks: Chunks) -> pa.Array | None:
    """None, for all, unless a new document clashes whatever is deleted. Then only those that block another one.

    Without a key, a changed row has a new `_id`, and one of the documents that are gone is that row's last good one.
    """
    rule = chunks.collection.root.id
    if not (rule and rule.numbered and chunks.having(lambda record: record.clashing)):
        return None
    with tempfile.TemporaryFile() as file:
        clashing = _Clashing(chunks, file)
        chunks.read_again(chunks.having(lambda record: record.clashing), clashing.note)
        waiting = clashing.blockers()
    holders = pa.array({key for blockers in waiting.values() for key in blockers}, BYTES)
    gone = {key for _, found in chunks.holding(holders) for key in found.id.filter(found.gone).to_pylist()}
    helped = [blockers for blockers in waiting.values() if blockers.keys() <= gone]
    if len(helped) == len(waiting) and not clashing.has_unfit:
        return None
    return pa.array({key for each in helped for key in each}, BYTES)


class _Clashing:
    """The documents that an index other than `_id` refused. They wait in a temporary file."""

    def __init__(self, chunks: Chunks, file: IO[bytes]) -> None:
        self._file, self._store = file, chunks.door.store
        self._places: dict[bytes, tuple[int, int]] = {}
        # Those of which an earlier version is stored. The others hold no value, and so block nobody.
        self.stored: set[bytes] = set()
        # Some are not among them, since no order of writes would help.
        self.has_unfit = False

    def note(self, chunk: Chunk, page: ChunkPage) -> None:
        disputes, built = page.disputes(), chunk.nested.built
        unfit = mask(pc.starts_with(disputes.indexes, UNFIT))
        self.has_unfit |= bool(unfit.any())
        ids = disputes.clashing.filter(mask(pc.not_equal(disputes.indexes, "_id")) & ~unfit)
        if len(ids):
            built, entries = built.filter(mask(pc.is_in(built.ids, ids))), page.entries()
            self.stored.update(entries.id.filter(entries.among(ids)).to_pylist())
            for key, document in zip(built.ids.to_pylist(), built.bson.to_pylist(), strict=True):
                self._places[key] = self._file.tell(), self._file.write(document)
            self._file.flush()

    def blockers(self) -> dict[bytes, Blockers]:
        indexes = self._store.unique_indexes()
        return {key: indexes.blockers(self.document(key)) for key in self._places}

    def document(self, key: bytes) -> bytes:
        offset, length = self._places[key]
        return os.pread(self._file.fileno(), length, offset)


def still_clashing(chunks: Chunks) -> Iterator[Problem]:
    for group, ids in in_groups(chunks.having(lambda record: record.clashing), lambda page: page.disputes().clashing):
        ours = {key for _, entries in chunks.holding(ids) for key in entries.id.to_pylist()}
        # MongoDB takes some ids as equal that are spelt differently, such as 1.0 and 1.00.
        holders = {bson_bytes.id_of(document) for document in chunks.door.store.documents.read(ids)} - ours
        found = chunks.holding(pa.array(holders, BYTES)) if holders else ()
        are_all_ours = holders and not holders.difference(*(entries.id.to_pylist() for _, entries in found))
        others = siblings.holders(chunks.door.store, pa.array(holders, BYTES))
        for disputes in (page.disputes() for page in group):
            for key, fields in zip(disputes.clashing.to_pylist(), disputes.indexes.to_pylist(), strict=True):
                if fields.startswith(UNFIT):
                    message = (
                        f"it {fields.removeprefix(UNFIT)}, so it was not written. Mend the row, or remove the index."
                    )
                    yield Problem("index", message, bson_bytes.show(key))
                elif fields != "_id":
                    message = (
                        f"another document has its {fields}, under a unique index, so it was not written. Mend the "
                        "rows, or remove the index."
                    )
                    yield Problem("duplicate", message, bson_bytes.show(key), fields)
                elif key in ours or are_all_ours:
                    yield Problem("duplicate", _repeated(chunks.collection), bson_bytes.show(key))
                elif key in others or (others and others.keys() == holders):
                    other = others.get(key) or min(others.values())
                    yield Problem("duplicate", _in_two_parts(chunks.collection, other), bson_bytes.show(key))
                else:
                    yield Problem("foreign", _FOREIGN, bson_bytes.show(key))


def _repeated(collection: Collection) -> str:
    if collection.root.id and has_spellings(collection.root.id):
        return f"two rows have this _id. {SPELLINGS_CURE}"
    return 'two rows have this _id. Name columns that are unique in id="...", or use id="objectid".'


def _in_two_parts(collection: Collection, other: str) -> str:
    rule = collection.root.id
    assert rule is not None
    columns = ", ".join(column.name for column in rule.columns if not isinstance(column, Part))
    cure = f'To tell them apart, write id="_part, {columns}" on the <collection>.'
    if collection.root.is_grouped:
        cure = "A group must lie in one table: map a view of all the tables instead."
    return (
        f'the parts "{other}" and "{collection.name}" both give this _id. The first keeps its document, and the '
        f"second's row was not migrated. {cure}"
    )


def retyped(chunks: Chunks) -> int:
    """Gone documents that come straight back: after INT becomes BIGINT, the old `_id` blocks the new, equal one."""
    count, leaving = 0, chunks.having(lambda record: record.gone)
    clashing = chunks.having(lambda record: record.clashing) if leaving else []
    for _, ids in in_groups(clashing, lambda page: page.disputes().clashing):
        holders = pa.array([bson_bytes.id_of(document) for document in chunks.door.store.documents.read(ids)], BYTES)
        for entries in (page.entries() for page in leaving):
            count += int((entries.among(holders) & mask(entries.gone)).sum())
    return count
