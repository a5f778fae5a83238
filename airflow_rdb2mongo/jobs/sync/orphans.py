"""Set-aside rows that no document leads to: those that were deleted, and orphans."""

from collections.abc import Iterator

import numpy as np

from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.layout.model import Collection, Use
from airflow_rdb2mongo.jobs.sync.changed_rows import MAX_FOUND, VALUES_A_QUERY, Touched
from airflow_rdb2mongo.engine.pipeline import transform
from airflow_rdb2mongo.chunks.chunk import Chunk, Span
from airflow_rdb2mongo.phases.extract import TooHeavy, extract
from airflow_rdb2mongo.phases.clean.row_outcomes import Fate
from airflow_rdb2mongo.chunks.identity import identities
from airflow_rdb2mongo.phases.clean.audit import row_identities
from airflow_rdb2mongo.phases.load import unlist
from airflow_rdb2mongo.sources.changes import Image
from airflow_rdb2mongo.sources.dialect import Bound
from airflow_rdb2mongo.sources.mysql.keys import Keys
from airflow_rdb2mongo.sources.source import Source
from airflow_rdb2mongo.targets.mongo.ledger.audit_rows import FROM_SYNC
from airflow_rdb2mongo.targets.mongo.store import Store


def unlist_deleted(collection: Collection, touched: Touched, keys: Keys, store: Store) -> None:
    """Before the rebuilding, which lists again any row that has come back."""
    for use in collection.root.walk():
        if (key := use.table.key) and (rows := _values(touched.vanished[use.path], key)):
            columns = [keys.raw(column, [row[at] for row in rows]) for at, column in enumerate(key)]
            store.ledger.note_outdated()  # Or the list would look as if it had lost rows.
            unlist(store, use.path, identities(columns, False))


def orphans(source: Source, collection: Collection, touched: Touched, keys: Keys) -> Iterator[tuple[Use, Chunk | None]]:
    """Among the rows that changed, those above them, and those whose parent went. None stands for too many to read."""
    for parent, use in ((above, child) for above in collection.root.walk() for child in above.children):
        link = use.joined
        if link.lookup or link.inner or all(each.joined.stands_alone for each in use.owned()):
            continue
        for changed in _changed(use, touched, keys, parent):
            only = f"{changed} AND {source.sql.has_no_parent(use, parent)}"
            if keys.find(use, link.columns, only, 1):
                span = Span(collection.name, use.path, FROM_SYNC, None, None)
                try:
                    yield use, transform(extract(source, collection, span, bounded=True, only=only))
                except TooHeavy:
                    yield use, None


def _changed(use: Use, touched: Touched, keys: Keys, parent: Use) -> Iterator[str]:
    """Conditions that between them find the use's rows which changed, lost a parent, or have a changed row below."""
    for some in _batches(list(touched.addresses.get(use.path, ()))):
        yield keys.among(use, use.joined.columns, some)
    for some in _batches(_values(touched.vanished[parent.path], use.joined.parent_columns)):
        yield keys.matching(use, parent, use, some)
    yield from _above_changed(use, touched, keys)


def _above_changed(use: Use, touched: Touched, keys: Keys) -> Iterator[str]:
    for child in (child for child in use.children if not child.joined.lookup):
        addresses = set(touched.addresses.get(child.path, ()))
        for condition in _above_changed(child, touched, keys):
            addresses.update(keys.find(child, child.joined.columns, condition, MAX_FOUND))
        for some in _batches(list(addresses)):
            yield keys.matching(use, child, child, some)


def _batches(values: list[Bound]) -> Iterator[list[Bound]]:
    return (values[start : start + VALUES_A_QUERY] for start in range(0, len(values), VALUES_A_QUERY))


def unlist_held(chunk: Chunk, store: Store) -> None:
    """An orphan may have come to meet its own collection's `where`."""
    for use in chunk.top.owned():
        # Under another parent, a shared row may still be set aside. An orphan has no other.
        if use is chunk.top or not use.shared:
            rows = np.flatnonzero(chunk.numbers(use, "fate") != Fate.SET_ASIDE)
            unlist(store, use.path, row_identities(chunk, use, rows))


def _values(images: list[Image], columns: tuple[Column, ...]) -> list[Bound]:
    names = [column.name for column in columns]
    return list({tuple([image[name] for name in names]) for image in images if image.keys() >= set(names)})
