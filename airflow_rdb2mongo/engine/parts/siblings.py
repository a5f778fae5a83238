"""The other parts of a collection, whichever mappings load them. They are only read here."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.columns.fragments import BYTES, Mask, Numbers, mask, raw_items
from airflow_rdb2mongo.engine.glance import Glance
from airflow_rdb2mongo.ledger.entries import Entries
from airflow_rdb2mongo.ledger.format import DOCUMENTS
from airflow_rdb2mongo.ledger.parts import KnownPart
from airflow_rdb2mongo.mapping.part_names import base_of
from airflow_rdb2mongo.targets.base import Store


def siblings(store: Store) -> dict[str, KnownPart]:
    return Glance(store.target, [store.name]).siblings(store.name)


def all_entries(store: Store) -> Iterator[Entries]:
    if state := store.ledger.state():
        yield from filter(len, (store.entries(record, state) for record in store.ledger.records()))


def held_by_siblings(store: Store) -> int:
    """Their documents, counted in their ledgers."""
    count = 0
    for other in map(store.target.store, siblings(store)):
        state = other.state()
        for record in other.ledger.records():
            own = other.entries(record, state).totals()[DOCUMENTS] if record.patched else record.documents + record.gone
            count += own
    return count


def count_foreign(store: Store, own: int, glance: Glance | None = None) -> int:
    """The documents besides so many of its own that no part has written. Only a pattern's first part counts.

    A `glance` that was begun after the last write spares a collection without others' documents every request.
    """
    others = glance.siblings(store.name) if glance else siblings(store)
    if glance and not others and glance.estimates[store.name] == own:
        return 0
    if any(base_of(name) == base_of(store.name) and name < store.name for name in others):
        return 0
    return count_besides_parts(store, own, others)


def count_besides_parts(store: Store, own: int, others: dict[str, KnownPart]) -> int:
    count = store.documents.count_besides(own + sum(part.documents for part in others.values()))
    return 0 if count and others and is_shared_with_a_writer(store) else count


def is_shared_with_a_writer(store: Store) -> bool:
    """Another mapping is at work on the collection, or the application has taken a part over. No count holds then."""
    others, leases = siblings(store), store.target.ledger.leases
    is_sealed = store.target.ledger.checkpoints.read([store.name])[store.name].sealed_at
    if not is_sealed and any(part.is_sealed for part in others.values()):
        return True
    return bool(leases.holders(list(others)) - leases.holders([store.name]))


def holders(store: Store, ids: pa.Array, pending_too: bool = True) -> dict[bytes, str]:
    """For each of the ids that another part has written a document under, that part."""
    return {
        key: name
        for name in (siblings(store) if len(ids) else ())
        for entries in all_entries(store.target.store(name))
        for key in entries.id.filter(entries.among(ids) & (pending_too | mask(entries.digest.is_valid()))).to_pylist()
    }


def without_siblings_documents(store: Store, entries: Entries) -> Entries:
    """An interrupted insert may have met another part's document, which an equal row makes look like its own."""
    unconfirmed = mask(entries.digest.is_null())
    taken = holders(store, entries.id.filter(unconfirmed), pending_too=False) if unconfirmed.any() else {}
    return entries.filter(~(unconfirmed & entries.among(pa.array(list(taken), BYTES)))) if taken else entries


def indexes_of_siblings(store: Store) -> set[str]:
    """Those that we built, and that another part still asks for."""
    return {name for part in siblings(store).values() for name in part.indexes}


class SiblingIds:
    """For an adoption, which asks for every chunk. It reads the other parts' ledgers once, and keeps 8 bytes an id."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def _hashes(self) -> Numbers:
        others = map(self._store.target.store, siblings(self._store))
        found = [id_hashes(entries.id) for other in others for entries in all_entries(other)]
        return np.sort(np.concatenate([np.zeros(0, np.int64), *found]))

    def has(self, ids: pa.Array) -> Mask:
        asked = id_hashes(ids)
        return np.searchsorted(self._hashes, asked, "left") < np.searchsorted(self._hashes, asked, "right")


def id_hashes(ids: pa.Array) -> Numbers:
    return raw_items(bson_bytes.digests(ids), "V16").view("<i8")[::2]
