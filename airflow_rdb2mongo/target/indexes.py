"""The indexes of a migrated collection. The ledger names those that we built; we drop no other."""

from typing import Any

from pymongo.errors import DuplicateKeyError, OperationFailure

from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.model import Index
from airflow_rdb2mongo.target.connection import Db, patiently

_NOT_FOUND, _CONFLICTS = 27, (85, 86)
# Every type of value that we write, but null. An array counts by its elements, so an empty one is left out too.
_A_VALUE = {"$type": ["number", "string", "object", "binData", "objectId", "bool", "date"]}


class Indexes:
    def __init__(self, db: Db, collection: str) -> None:
        self._collection = db[collection]

    def names(self) -> set[str]:
        return set(self._collection.index_information())

    def build(self, index: Index) -> None:
        what = f'The index on {", ".join(name for name, _ in index.keys)} of "{self._collection.name}"'
        options: dict[str, Any] = {"name": index.name, "unique": index.unique}
        if index.partial:
            options["partialFilterExpression"] = {name: _A_VALUE for name, _ in index.keys}
        try:
            with patiently():
                self._collection.create_index(list(index.keys), **options)
        except DuplicateKeyError as error:
            value = (error.details or {}).get("keyValue") or {}
            nulls = "In an array that also holds values, MongoDB counts nulls as equal: remove"
            cure = nulls if None in value.values() else "Mend the rows, or remove"
            raise DataError(f'{what} cannot be unique: several documents have {value}. {cure} unique="true".') from None
        except OperationFailure as error:
            if error.code not in _CONFLICTS:
                raise
            raise DataError(f"{what} exists with other options. Drop it, or change the <index>.") from None

    def drop(self, name: str) -> None:
        try:
            self._collection.drop_index(name)
        except OperationFailure as error:
            if error.code != _NOT_FOUND:
                raise
