"""Name the documents of a collection that its ledger does not know."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.columns.fragments import Numbers
from airflow_rdb2mongo.engine.parts.siblings import all_entries, id_hashes, siblings
from airflow_rdb2mongo.targets.base import Store

_BUCKETS = 2**20


def foreign_ids(store: Store, limit: int) -> list[bytes]:
    """Up to `limit` of them. To need no memory for all ids, it first finds hash buckets that hold too many."""
    parts = [store, *map(store.target.store, siblings(store))]

    def ours() -> Iterator[pa.Array]:
        return (entries.id for part in parts for entries in all_entries(part))

    surplus = np.zeros(_BUCKETS, np.int64)
    for side, sign in ((store.documents.ids(), 1), (ours(), -1)):
        for ids in filter(len, side):
            np.add.at(surplus, _bucket(ids), sign)
    chosen = np.flatnonzero(surplus > 0)[:limit]
    return sorted(_within(store.documents.ids(), chosen) - _within(ours(), chosen))[:limit]


def _bucket(ids: pa.Array) -> Numbers:
    buckets: Numbers = id_hashes(ids) % _BUCKETS
    return buckets


def _within(side: Iterable[pa.Array], buckets: Numbers) -> set[bytes]:
    return {key for ids in filter(len, side) for key in ids.filter(np.isin(_bucket(ids), buckets)).to_pylist()}
