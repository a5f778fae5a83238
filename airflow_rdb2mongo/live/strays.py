"""Set-aside rows that no document leads to: those that were deleted, and orphans."""

from contextlib import suppress

from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.live.touched import VALUES_A_QUERY, Touched
from airflow_rdb2mongo.migration.pipeline import transform
from airflow_rdb2mongo.phases.chunk import Span
from airflow_rdb2mongo.phases.extract import TooHeavy, extract
from airflow_rdb2mongo.phases.identity import identities
from airflow_rdb2mongo.phases.load import keep_rows, unlist
from airflow_rdb2mongo.sources.changes import Image
from airflow_rdb2mongo.sources.dialect import Bound
from airflow_rdb2mongo.sources.mysql.keys import Keys
from airflow_rdb2mongo.sources.source import Source
from airflow_rdb2mongo.target.kept_rows import FROM_SYNC
from airflow_rdb2mongo.target.ledger import Head
from airflow_rdb2mongo.target.store import Store


def unlist_deleted(collection: Collection, touched: Touched, keys: Keys, store: Store) -> None:
    """Before the rebuilding, which lists again any row that has come back."""
    for use in collection.root.walk():
        if (key := use.table.key) and (rows := _values(touched.vanished[use.path], key)):
            columns = [keys.raw(column, [row[at] for row in rows]) for at, column in enumerate(key)]
            unlist(store, use.path, identities(columns, False))


def list_orphans(
    source: Source, collection: Collection, touched: Touched, keys: Keys, store: Store, head: Head
) -> bool:
    """Among the rows that changed, and those whose parent went. Whether there were any."""
    found = False
    for parent, use in ((above, child) for above in collection.root.walk() for child in above.children):
        link = use.joined
        if link.lookup or link.inner or link.stands_alone:
            continue
        own, lost = (
            list(touched.addresses.get(use.path, ())),
            _values(touched.vanished[parent.path], link.parent_columns),
        )
        for start in range(0, max(len(own), len(lost)), VALUES_A_QUERY):
            changed = keys.among(use, link.columns, own[start : start + VALUES_A_QUERY])
            bereft = keys.matching(use, parent, use, lost[start : start + VALUES_A_QUERY])
            only = f"({changed} OR {bereft}) AND {source.sql.has_no_parent(use, parent)}"
            if keys.find(use, link.columns, only, 1):
                found, span = True, Span(collection.name, use.path, FROM_SYNC, None, None)
                with suppress(TooHeavy):  # So many are left to the sweep, which is stale.
                    keep_rows(transform(extract(source, collection, span, bounded=True, only=only)), store, head)
    return found


def _values(images: list[Image], columns: tuple[Column, ...]) -> list[Bound]:
    names = [column.name for column in columns]
    return list({tuple([image[name] for name in names]) for image in images if image.keys() >= set(names)})
