"""Everything in the target that belongs to one collection."""

from functools import cached_property, partial

import pyarrow as pa

from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.targets.mongo.connection import Db, is_router
from airflow_rdb2mongo.targets.mongo.documents import Documents
from airflow_rdb2mongo.ledger.entries import Entries
from airflow_rdb2mongo.targets.mongo.indexes import Indexes
from airflow_rdb2mongo.targets.mongo.ledger.audit_rows import KeptRows
from airflow_rdb2mongo.targets.mongo.ledger.lease import FENCE_SECONDS, Lease
from airflow_rdb2mongo.targets.mongo.ledger.collection import ChunkRecord, Head, Ledger, read_only
from airflow_rdb2mongo.targets.mongo.ledger.patches import merged
from airflow_rdb2mongo.targets.mongo.sharding import Sharding, beside_id
from airflow_rdb2mongo.engine.reconciler.swaps import UniqueIndexes


class Store:
    """Without a lease it can only read."""

    def __init__(self, db: Db, name: str, lease: Lease | None = None, inserted: list[pa.Array] | None = None) -> None:
        self.name, self.db, self._inserted = name, db, inserted
        self.guard = partial(lease.guard, name) if lease else read_only
        self._fence = partial(lease.guard, name, FENCE_SECONDS) if lease else read_only
        self._epoch = lease.epoch if lease else 0

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.db, self.name, self._epoch, self._fence)

    @cached_property
    def documents(self) -> Documents:
        return Documents(self.db, self.name, self.guard, self._routing_fields, self._inserted)

    @cached_property
    def indexes(self) -> Indexes:
        return Indexes(self.db, self.name, self.guard)

    @cached_property
    def sharding(self) -> Sharding:
        return Sharding(self.db, self.name)

    @cached_property
    def kept_rows(self) -> KeptRows:
        return KeptRows(self.db, self.name, self._fence)

    def unique_indexes(self) -> UniqueIndexes:
        return UniqueIndexes(self.db, self.name)

    def head(self) -> Head:
        head = self.ledger.head()
        if head is None:
            raise RefusedError(f'The ledger has no plan for "{self.name}". Start the run again.')
        return head

    def entries(self, record: ChunkRecord, head: Head) -> Entries:
        entries = self.unpatched_entries(record, head)
        if not record.patched:
            return entries
        return entries.patched(merged(self.ledger.patches.read(record.number, record.patched)))

    def unpatched_entries(self, record: ChunkRecord, head: Head) -> Entries:
        entries = Entries.from_bundle(self.ledger.bundle(record.number, "documents") if record.version else {})
        if record.epoch <= head.verified_epoch:  # The `verify` command has read them all back since.
            return entries.where(entries.digest.is_valid().to_numpy(zero_copy_only=False), verified=True)
        return entries

    def _routing_fields(self) -> list[str]:
        """From the ledger: asking the cluster takes a grant that a user who only verifies need not have."""
        head = self.ledger.head() if is_router(self.db) else None
        return beside_id(head.shard_key) if head else []
