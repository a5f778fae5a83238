"""Refuse a collection that is not ours, or that came from another source."""

from collections.abc import Callable, Sequence
from functools import partial

from airflow_rdb2mongo.engine.guards.binding import ledger_trouble, not_ours, other_source, refuse_if_handed_over
from airflow_rdb2mongo.engine.guards.parts import may_join
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.ledger.states import CollectionState
from airflow_rdb2mongo.targets.base import Store


def owned_state(
    store: Store, source: dict[str, str] | None, keep_existing: bool, thorough: bool = False, is_filtered: bool = False
) -> CollectionState | None:
    """The collection's state, or None where it is free to start. It refuses one that is not ours, and only reads.

    `thorough` reads all of its ledger. `is_filtered` says that it has a `where`.
    """
    state, uuid = store.ledger.state(), store.documents.uuid()
    _refuse_unless_ours(store, state, uuid, keep_existing, partial(may_join, store, source, is_filtered), thorough)
    return _from_source(store.name, state if state and state.uuid == uuid else None, source)


def owned_states(
    session: Session, collections: Sequence[Collection], is_planned: bool = False
) -> list[CollectionState | None]:
    """As `owned_state`, for all of them. Once work `is_planned`, no option allows another source.

    An adoption is given the states as they are, whatever collection they were written for.
    """
    names, options = [collection.name for collection in collections], session.options
    states, existing, found = session.ledger.states(names), session.target.uuids(names), []
    for each in collections:
        store, state, uuid = session.store(each), states.get(each.name), existing.get(each.name)
        is_adopting = options.adopt and not is_planned and uuid is not None
        joins = partial(may_join, store, session.source.origin(each.root), bool(each.root.where))
        if is_adopting:
            refuse_if_handed_over(store)
            if not (state and state.uuid == uuid):
                joins()
        elif not is_planned:
            _refuse_unless_ours(store, state, uuid, each.keep_existing, joins)
        source = None if options.new_source and not is_planned else session.source.origin(each.root)
        found.append(_from_source(each.name, state if state and (is_adopting or state.uuid == uuid) else None, source))
    return found


def _refuse_unless_ours(
    store: Store,
    state: CollectionState | None,
    uuid: bytes | None,
    keep_existing: bool,
    joins: Callable[[], bool],
    thorough: bool = False,
) -> None:
    if uuid is None:
        return
    refuse_if_handed_over(store)
    if trouble := ledger_trouble(store, state, uuid, thorough):
        raise trouble
    if not (state and state.uuid == uuid):
        # In this order: another part that starts meanwhile is in the ledger before it writes a document.
        is_free = keep_existing or store.documents.is_empty()
        if not (joins() or is_free):
            raise not_ours(store.name)


def _from_source(name: str, state: CollectionState | None, source: dict[str, str] | None) -> CollectionState | None:
    if state and source is not None and state.source != source:
        raise other_source(name, state.source, source)
    return state


def current_states(session: Session, collections: Sequence[Collection]) -> list[CollectionState]:
    """For work that was planned earlier: the plan must still be for these collections and their documents."""
    return list(map(_current, collections, owned_states(session, collections, is_planned=True)))


def _current(collection: Collection, state: CollectionState | None) -> CollectionState:
    if state is None:
        raise RefusedError(
            f'The collection "{collection.name}" was dropped or replaced during the run. Start the run again.'
        )
    if state.fingerprint != collection.fingerprint:
        raise RefusedError(
            f'The mapping or the tables of "{collection.name}" changed during the run. Start the run again.'
        )
    return state
