"""Drop the indexes that we built and that have left the mapping."""

from airflow_rdb2mongo.engine.parts.siblings import indexes_of_siblings
from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.targets.base import Store


def drop_unwanted(store: Store, collection: Collection, ours: list[str]) -> set[str]:
    """Gives those that are ours afterwards.

    A unique index changes its form with its options, and when its column comes to allow nulls or no longer does. The
    old one goes only once the new one stands, so that no repeated value gets in between.
    """
    remaining = set(ours)
    unwanted = remaining - {index.name for index in collection.indexes}
    shared = indexes_of_siblings(store) if unwanted else set()
    for name in unwanted:
        try:
            for index in collection.indexes:
                if index.succeeds(name):
                    store.indexes.build(index)
                    remaining.add(index.name)
        except DataError:  # The documents may fit it once the pass has written them.
            continue
        if name not in shared:  # The last part to give it up drops it.
            store.indexes.drop(name)
        remaining.discard(name)
    return remaining
