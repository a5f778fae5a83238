"""A migrated collection, read and written as raw BSON."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from bson.codec_options import CodecOptions
from bson.raw_bson import RawBSONDocument
from pymongo.errors import CollectionInvalid, OperationFailure

from airflow_rdb2mongo.columns import encoder
from airflow_rdb2mongo.columns.pieces import join, offsets_of
from airflow_rdb2mongo.errors import DataError, RefusedError, TransientError
from airflow_rdb2mongo.target import raw
from airflow_rdb2mongo.target.connection import PASSING_CODES, Db, patiently

WRITE_COMMENT = "rdb2mongo"
_DUPLICATE_KEY = 11000
_BATCH_BYTES = 4 * 2**20
# Few enough for a batch of updates to end well within the lease on a slow server.
_BATCH_COUNT = 10_000
_AS_BYTES = CodecOptions(document_class=RawBSONDocument)


@dataclass(frozen=True)
class Clash:
    """A write that a unique index refused. `row` is its position among those sent."""

    row: int
    fields: str


class _Sequence(RawBSONDocument):
    """Documents laid end to end, posing as one.

    The driver sends a write command's documents as an OP_MSG document sequence, which is just their bytes in a row.
    This spares it an object for each.
    """

    def __init__(self, documents: pa.Array) -> None:
        offsets = offsets_of(documents)
        self._bytes: bytes = documents.buffers()[2][offsets[0] : offsets[-1]].to_pybytes()

    @property
    def raw(self) -> bytes:
        return self._bytes


class Documents:
    """Ids are arrays of type byte and payload. Each write is made inside `guard`."""

    def __init__(self, db: Db, name: str, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self.name = name
        self._db, self._collection, self._guard = db, db[name], guard

    def uuid(self) -> bytes | None:
        for info in self._db.list_collections(filter={"name": self.name}):
            if info["type"] != "collection" or info["options"].get("capped"):
                raise RefusedError(
                    f'"{self.name}" in the target is a view, or a capped or time-series collection. Use another name.'
                )
            return bytes(info["info"]["uuid"])
        return None

    def create(self) -> None:
        try:
            self._db.create_collection(self.name, check_exists=False)
        except (CollectionInvalid, OperationFailure):
            if self.uuid() is None:
                raise

    def is_empty(self) -> bool:
        return self._collection.find_one({}, {"_id": 1}) is None

    def count_besides(self, expected: int) -> int:
        """How many documents there are beyond `expected`. They are counted only where the estimate disagrees."""
        if self._collection.estimated_document_count() == expected:
            return 0
        with patiently():
            return max(self._collection.count_documents({}) - expected, 0)

    def read(self, ids: pa.Array) -> Iterator[bytes]:
        """The stored documents whose `_id` MongoDB takes as equal to one of these: 1.0 matches 1."""
        for _, part in _batches(ids):
            batches: Iterable[Any] = self._collection.find_raw_batches(_any_of(part), batch_size=len(part) + 1)
            for data in batches:
                at = 0
                while at < len(data):
                    end = at + int.from_bytes(data[at : at + 4], "little")
                    yield data[at:end]
                    at = end

    def digests(self, ids: pa.Array) -> list[bytes | None]:
        stored = {raw.id_of(document): raw.digest(document) for document in self.read(ids)}
        return [stored.get(key) for key in ids.to_pylist()]

    def insert(self, ids: pa.Array, documents: pa.Array) -> list[Clash]:
        return self._write("insert", "documents", ids, documents)

    def replace(self, ids: pa.Array, documents: pa.Array, upsert: bool = False) -> list[Clash]:
        count = len(ids)
        statement = {
            "q": encoder.document_of({"_id": encoder.document_of({"$eq": encoder.from_tagged(ids)}, count)}, count),
            "u": encoder.Values(count, encoder.DOCUMENT, [documents]),
            "upsert": encoder.Values(count, encoder.BOOL, [bytes([upsert])]),
        }
        return self._write("update", "updates", ids, join(encoder.document_of(statement, count).payload, count))

    def delete(self, ids: pa.Array) -> None:
        for _, part in _batches(ids):
            with self._guard():
                self._collection.delete_many(_any_of(part), comment=WRITE_COMMENT)

    def _write(self, verb: str, field: str, ids: pa.Array, items: pa.Array) -> list[Clash]:
        """The bare command: `insert_many` and `bulk_write` decode every raw document to look for its `_id`."""
        clashes: list[Clash] = []
        for start, part in _batches(items):
            batch = [_Sequence(part)]
            command = {
                verb: self.name,
                field: batch,
                "ordered": False,
                "writeConcern": {"w": "majority"},
                "comment": WRITE_COMMENT,
            }
            with self._guard():
                reply = self._db.command(command, codec_options=raw.ANY_DATE)
            clashes += self._clashes(reply, ids, start)
        return clashes

    def _clashes(self, reply: dict[str, Any], ids: pa.Array, start: int) -> Sequence[Clash]:
        if concern := reply.get("writeConcernError"):
            raise TransientError(f"MongoDB did not confirm a write: {concern['errmsg']}")
        errors = reply.get("writeErrors", [])
        for error in errors:
            if error["code"] != _DUPLICATE_KEY:
                kind = TransientError if error["code"] in PASSING_CODES else DataError
                key = raw.show(ids[start + error["index"]].as_py())
                raise kind(
                    f'MongoDB refused the document {key} of "{self.name}": {error["errmsg"]} (code {error["code"]})'
                )
        return [Clash(start + error["index"], ", ".join(error.get("keyPattern", ()))) for error in errors]


def _batches(items: pa.Array) -> Iterator[tuple[int, pa.Array]]:
    offsets, start = offsets_of(items) if len(items) else np.zeros(1), 0
    while start < len(items):
        fitting = int(np.searchsorted(offsets, offsets[start] + _BATCH_BYTES, "right")) - 1 - start
        count = min(max(fitting, 1), _BATCH_COUNT)
        yield start, items.slice(start, count)
        start += count


def _any_of(ids: pa.Array) -> RawBSONDocument:
    listed = encoder.arrays(encoder.from_tagged(ids), np.array([0, len(ids)]))
    query = encoder.document_of({"_id": encoder.document_of({"$in": listed}, 1)}, 1)
    return RawBSONDocument(join(query.payload, 1)[0].as_py())
