"""Start and stop the expiry of documents. Until the seal, an index with `expire-after` is an ordinary one.

Its name says after how long documents are to expire, so neither step needs the source. Nobody can hold the lease on a
sealed collection, so neither is guarded by it.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from pymongo.errors import OperationFailure

from airflow_rdb2mongo.layout.model import Index
from airflow_rdb2mongo.targets.mongo.connection import UNAUTHORIZED, Db, patiently
from airflow_rdb2mongo.targets.mongo.documents import uuids
from airflow_rdb2mongo.targets.mongo.ledger.names import STATES

_SECONDS = "expireAfterSeconds"
_ATLAS_REFUSAL = 8000


class MongoExpiry:
    def __init__(self, db: Db, collection: str) -> None:
        self._db, self._collection = db, db[collection]

    def is_due(self) -> bool:
        """The collection is there, and every part of it is sealed, whichever mapping it is in."""
        uuid = uuids(self._db, [self._collection.name]).get(self._collection.name)
        return uuid is not None and not self._db[STATES].find_one({"head.uuid": uuid, "sync.sealed_at": None}, ["_id"])

    def overdue(self, names: Iterable[str]) -> list[str]:
        if not (expiring := [name for name in names if Index.expiry_in(name) is not None]) or not self.is_due():
            return []
        begun = {name for name, found in self._indexes() if _SECONDS in found}
        return [name for name in expiring if name not in begun]

    def begin(self) -> None:
        waiting = [(name, found) for name, found in self._indexes() if _SECONDS not in found]
        if not (waiting and self.is_due()):
            return
        for name, found in waiting:
            seconds = {_SECONDS: Index.expiry_in(name)}
            try:
                with patiently():
                    self._db.command("collMod", self._collection.name, index={"name": name, **seconds})
            except OperationFailure as error:
                if error.code not in (UNAUTHORIZED, _ATLAS_REFUSAL):  # The role readWrite lacks collMod.
                    raise
                self._rebuild(name, found | seconds)
        if not self.is_due():  # It was unsealed meanwhile.
            self.stop()

    def stop(self) -> bool:
        """No command takes expiry off an index, and the longest time that MongoDB allows still deletes old dates."""
        begun = [(name, found) for name, found in self._indexes() if _SECONDS in found]
        for name, found in begun:
            self._rebuild(name, {option: value for option, value in found.items() if option != _SECONDS})
        return bool(begun)

    def _indexes(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for name, found in self._collection.index_information().items():
            if Index.expiry_in(name) is not None:
                yield name, dict(found)

    def _rebuild(self, name: str, options: dict[str, Any]) -> None:
        with patiently():
            self._collection.drop_index(name)
            self._collection.create_index(options.pop("key"), name=name, **options)
