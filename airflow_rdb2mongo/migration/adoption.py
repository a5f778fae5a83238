"""`run --adopt`: make a ledger for documents that are there already. `phases/load.py` takes them over."""

from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.migration.binding import other_source, refuse_if_handed_over
from airflow_rdb2mongo.migration.session import Session
from airflow_rdb2mongo.target.cutovers import save_cutover
from airflow_rdb2mongo.target.damage import LOST_ROWS, find_flaw
from airflow_rdb2mongo.target.flaws import flaw_error
from airflow_rdb2mongo.target.following import read_following
from airflow_rdb2mongo.target.ledger import Head, rebind_sealed
from airflow_rdb2mongo.target.removal import remove_records


def head_to_adopt_with(session: Session, collection: Collection, head: Head | None) -> Head | None:
    """A ledger that is whole and of this very collection stays. Any other makes way for a new one."""
    store = session.store(collection)
    if (uuid := store.documents.uuid()) is None:
        return None
    # Any pass lists the set-aside rows anew.
    if head and head.uuid == uuid and find_flaw(session.db, store.name, thorough=True) in (None, LOST_ROWS):
        return head
    store.ledger.note_flaw("an adoption was stopped while it removed the old one")
    save_cutover(session.db, session.names, None)
    remove_records(session.db, store.name, store.guard)
    return Head(uuid, session.source.origin(collection.root), indexes=head.indexes if head else [])


def adopt_sealed(session: Session) -> bool:
    """Whether it is sealed. The documents are then the application's: only the ledger is bound to their copy."""
    following = read_following(session.db, session.names)
    sealed = [each for each in session.collections if following[each.name].sealed_at]
    for collection in sealed:
        store, source = session.store(collection), session.source.origin(collection.root)
        refuse_if_handed_over(store)
        if flaw := find_flaw(session.db, store.name, thorough=True):
            raise flaw_error(store.name, flaw, is_sealed=True)
        if (head := store.head()).source != source:
            raise other_source(store.name, head.source, source)
        if uuid := store.documents.uuid():
            rebind_sealed(session.db, store.name, uuid)
    return len(sealed) == len(session.collections)
