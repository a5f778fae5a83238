"""The indexes of a migrated collection. The ledger names those that we built; we drop no other."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from bson import json_util
from pymongo.errors import DuplicateKeyError, OperationFailure

from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.model import Index
from airflow_rdb2mongo.targets.mongo.connection import Db, patiently

_NOT_FOUND, _CONFLICTS = 27, (85, 86)
# Every type of value that we write, but null. An array counts by its elements, so an empty one is left out too.
_A_VALUE = {"$type": ["number", "string", "object", "binData", "objectId", "bool", "date"]}


def _filter(index: Index) -> dict[str, Any] | None:
    return {name: _A_VALUE for name, _ in index.keys} if index.partial else None


class MongoIndexes:
    def __init__(self, db: Db, collection: str, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self._collection, self._guard = db[collection], guard

    def names(self) -> set[str]:
        return set(self._collection.index_information())

    def faults(self, wanted: Iterable[Index]) -> Iterator[str]:
        existing = self._collection.index_information()
        for index in wanted:
            if (found := existing.get(index.name)) is None:
                yield f"{index.name} is missing: a run builds it"
                continue
            own = {"key": list(index.keys), "unique": index.unique or None, "partialFilterExpression": _filter(index)}
            options = (*own, "expireAfterSeconds", "sparse", "hidden")
            given = {name: value for name, value in found.items() if value is not False}
            if other := [name for name in options if given.get(name) != own.get(name)]:
                yield f"{index.name} differs from the <index> in {', '.join(other)}: drop it, and a run builds it"

    def build(self, index: Index) -> None:
        what = f'The index on {", ".join(name for name, _ in index.keys)} of "{self._collection.name}"'
        options: dict[str, Any] = {"name": index.name, "unique": index.unique}
        if index.partial:
            options["partialFilterExpression"] = _filter(index)
        with self._guard():  # Only before it: a build may outlast the lease.
            pass
        try:
            with patiently():
                self._collection.create_index(list(index.keys), **options)
        except DuplicateKeyError as error:
            value = (error.details or {}).get("keyValue") or {}
            nulls = "In an array that also holds values, MongoDB counts nulls as equal: remove"
            cure = nulls if None in value.values() else "Mend the rows, or remove"
            raise DataError(
                f'{what} cannot be unique: {self._holders(value)} share a value. {cure} unique="true".'
            ) from None
        except OperationFailure as error:
            if error.code not in _CONFLICTS:
                raise
            raise DataError(f"{what} exists with other options. Drop it, or change the <index>.") from None

    def _holders(self, value: dict[str, Any]) -> str:
        """By their ids: the value is a row's contents, which stay out of logs."""
        query = {name: {"$eq": part} for name, part in value.items()}
        with patiently():
            found = self._collection.with_options(bson_bytes.ANY_DATE).find(query, ["_id"]).limit(2 if value else 1)
            ids = [json_util.dumps(each["_id"], ensure_ascii=False) for each in found]
        return f"the documents {' and '.join(ids)}" if len(ids) == 2 else "several documents"

    def drop(self, name: str) -> None:
        try:
            with self._guard():
                self._collection.drop_index(name)
        except OperationFailure as error:
            if error.code != _NOT_FOUND:
                raise
