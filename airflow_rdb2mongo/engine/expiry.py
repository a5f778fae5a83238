"""When documents may expire: only while every part of their collection is sealed, whichever mapping it is in.

Before that, a document that expired would be missed, and written again.
"""

from collections.abc import Iterable, Iterator

from airflow_rdb2mongo.engine.parts.siblings import siblings
from airflow_rdb2mongo.engine.progress import Progress
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.layout.index_model import Index
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.mapping.part_names import base_of, stored_in
from airflow_rdb2mongo.targets.base import Store


def begin_expiry(session: Session, progress: Progress) -> None:
    """For a mapping that is sealed. It may be repeated."""
    ours = set(map(base_of, session.names))
    for collection in one_part_of_each(session):
        store = session.store(collection)
        # An index that has left this mapping may still be there, and must delete nothing.
        parts = siblings(store) if collection.part is not None else {}
        others = [index for name, part in parts.items() if base_of(name) not in ours for index in part.indexes]
        names = _expiring([*(index.name for index in collection.indexes), *others])
        if not names or store.documents.uuid() is None:
            continue
        if not _unsealed(store):
            store.indexes.begin_expiry(names, collection.indexes)
        if waiting := _unsealed(store):  # Also where it was unsealed meanwhile.
            store.indexes.stop_expiry()
            progress.say(f'Nothing expires in "{stored_in(store.name)}" until these are sealed: {", ".join(waiting)}.')


def overdue(store: Store, indexes: Iterable[str]) -> list[str]:
    """Those of the named indexes that should be expiring documents by now, and are not."""
    names = _expiring(indexes)
    if not names or store.documents.uuid() is None or _unsealed(store):
        return []
    return sorted(names - store.indexes.expiring())


def one_part_of_each(session: Session) -> Iterator[Collection]:
    """The parts of a `<collection>` share their indexes."""
    yield from {base_of(each.name): each for each in reversed(session.collections)}.values()


def _expiring(indexes: Iterable[str]) -> set[str]:
    return {name for name in indexes if Index.expiry_in(name) is not None}


def _unsealed(store: Store) -> list[str]:
    parts, uuid = store.target.ledger.parts([store.name]), store.documents.uuid()
    return sorted(name for name, part in parts.items() if part.uuid == uuid and not part.is_sealed)
