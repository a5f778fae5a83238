"""Find the documents that hold the unique values which another one needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import bson
from bson.codec_options import CodecOptions
from bson.raw_bson import RawBSONDocument

from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.layout.index_filters import A_VALUE
from airflow_rdb2mongo.targets.base import Blockers
from airflow_rdb2mongo.targets.mongo.connection import Db

_MOST_BLOCKERS = 1000


@dataclass(frozen=True)
class _Index:
    fields: list[str]
    partial: dict[str, Any]
    collation: dict[str, Any] | None
    sparse: bool


class MongoUniqueIndexes:
    """The collection's, whoever built them. It serves until a document is written."""

    def __init__(self, db: Db, collection: str) -> None:
        self._collection = db.get_collection(collection, CodecOptions(RawBSONDocument))
        self._indexes = [
            _Index(list(each["key"]), each.get("partialFilterExpression", {}), each.get("collation"), "sparse" in each)
            for each in db[collection].list_indexes()
            if (each.get("unique") or each.get("prepareUnique")) and not each.get("clustered")
        ]
        self._last: dict[int, tuple[bytes, list[bytes]]] = {}

    def blockers(self, document: bytes) -> Blockers:
        found: Blockers = {}
        values, own = bson.decode(document, bson_bytes.ANY_DATE), bson_bytes.id_of(document)
        for number, index in enumerate(self._indexes):
            query = {name: {"$in": list(_values(values, name.split(".")))} for name in index.fields}
            if not index.sparse or any(test != {"$in": [None]} for test in query.values()):
                others = [key for key in self._holders(number, {"$and": [query, index.partial]}) if key != own]
                for key in others if others and self._takes(index, document) else ():
                    found.setdefault(key, set()).add(index.fields[-1])
        return found

    def _takes(self, index: _Index, document: bytes) -> bool:
        """Outside a partial index's filter, a document may repeat any value."""
        # That it has a holder's values shows that it passes a test for nulls as the holder does.
        if all(name in index.fields and test == A_VALUE for name, test in index.partial.items()):
            return True
        pipeline: list[dict[str, Any]] = [
            {"$documents": {"$literal": [RawBSONDocument(document)]}},
            {"$match": index.partial},
            {"$count": "taken"},
        ]
        return bool(list(self._collection.database.aggregate(pipeline, collation=index.collation)))

    def _holders(self, number: int, query: dict[str, Any]) -> list[bytes]:
        """The last answer is kept: a careless UPDATE gives very many rows one value."""
        asked = bson.encode(query)
        if self._last.get(number, [None])[0] != asked:
            collation = self._indexes[number].collation or {"locale": "simple"}
            found: Any = self._collection.find(query, ["_id"], collation=collation, limit=_MOST_BLOCKERS)
            self._last[number] = asked, [bson_bytes.id_of(bytes(each.raw)) for each in found]
        return self._last[number][1]


def _values(value: Any, path: Sequence[str]) -> Iterator[Any]:
    """As an index sees them: each element of an array, and null for a field that is absent."""
    if isinstance(value, list) and value:
        for element in value:
            yield from _values(element, path)
    elif path:
        yield from _values(value.get(path[0]) if isinstance(value, dict) else None, path[1:])
    else:
        yield value
