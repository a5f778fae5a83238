"""Everything in the target that belongs to one collection."""

from functools import cached_property, partial

import pyarrow as pa

from airflow_rdb2mongo.ledger.lease import Lease
from airflow_rdb2mongo.targets.base import Store, Target
from airflow_rdb2mongo.targets.mongo.connection import Db, is_router
from airflow_rdb2mongo.targets.mongo.handover import hand_over, is_handed_over
from airflow_rdb2mongo.targets.mongo.indexes import MongoIndexes
from airflow_rdb2mongo.targets.mongo.ledger.audit_rows import MongoAuditRows
from airflow_rdb2mongo.targets.mongo.ledger.collection import MongoCollectionLedger, read_only
from airflow_rdb2mongo.targets.mongo.ledger.lease import FENCE_SECONDS
from airflow_rdb2mongo.targets.mongo.read_back import CheckedDocuments
from airflow_rdb2mongo.targets.mongo.sharding import MongoSharding, beside_id
from airflow_rdb2mongo.targets.mongo.unique_indexes import MongoUniqueIndexes


class MongoStore(Store):
    def __init__(
        self, target: Target, db: Db, name: str, lease: Lease | None = None, inserted: list[pa.Array] | None = None
    ) -> None:
        self.name, self._db, self._inserted = name, db, inserted
        self.target = target
        self.guard = partial(lease.guard, name) if lease else read_only
        self._fence = partial(lease.guard, name, FENCE_SECONDS) if lease else read_only
        self._epoch = lease.epoch if lease else 0

    @cached_property
    def ledger(self) -> MongoCollectionLedger:
        return MongoCollectionLedger(self._db, self.name, self._epoch, self._fence)

    @cached_property
    def documents(self) -> CheckedDocuments:
        return CheckedDocuments(self._db, self.name, self.guard, self._routing_fields, self._inserted)

    @cached_property
    def indexes(self) -> MongoIndexes:
        return MongoIndexes(self._db, self.name, self.guard)

    @cached_property
    def sharding(self) -> MongoSharding:
        return MongoSharding(self._db, self.name)

    @cached_property
    def audit_rows(self) -> MongoAuditRows:
        return MongoAuditRows(self._db, self.name, self._fence)

    def unique_indexes(self) -> MongoUniqueIndexes:
        return MongoUniqueIndexes(self._db, self.name)

    def is_handed_over(self) -> bool:
        return is_handed_over(self._db, self.name)

    def hand_over(self) -> None:
        hand_over(self._db, self.name)

    def _routing_fields(self) -> list[str]:
        """From the ledger: asking the cluster takes a grant that a user who only verifies need not have."""
        state = self.ledger.state() if is_router(self._db) else None
        return beside_id(state.shard_key) if state else []
