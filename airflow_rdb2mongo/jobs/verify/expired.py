"""After the seal, a document that is missing because its time is up is no difference."""

from datetime import UTC, datetime, timedelta

import bson
import numpy as np

from airflow_rdb2mongo.chunks.built import Built
from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.columns.fragments import Mask
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.layout.index_filters import both, matches
from airflow_rdb2mongo.layout.index_model import Index
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.mapping.partial_filters import Filter


class Expiry:
    def __init__(self, session: Session, collection: Collection) -> None:
        self._documents = session.store(collection).documents
        self._indexes = [index for index in collection.indexes if index.expire_after is not None]
        if self._indexes and not session.ledger.checkpoints.read([collection.name])[collection.name].sealed_at:
            self._indexes = []

    def have_expired(self, built: Built, differing: Mask) -> Mask:
        expired = np.zeros(len(built), bool)
        if self._indexes and differing.any():
            missing = np.flatnonzero(differing)[~self._documents.holds(built.ids.filter(differing))]
            tests = [(_past_its_time(index), index.locale) for index in self._indexes]
            for row in missing.tolist():
                document = bson.decode(built.bson[row].as_py(), bson_bytes.ANY_DATE)
                expired[row] = any(matches(conditions, document, locale) for conditions, locale in tests)
        return expired


def _past_its_time(index: Index) -> Filter:
    [(name, _)] = index.keys
    return both(index.filter, {name: {"$lte": datetime.now(UTC) - timedelta(seconds=index.expire_after or 0)}})
