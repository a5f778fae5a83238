"""Refuse a collection that is not ours, or that came from another source."""

from collections.abc import Callable, Sequence
from functools import partial

from airflow_rdb2mongo.engine.glance import Glance
from airflow_rdb2mongo.engine.guards.binding import handed_over, ledger_trouble, not_ours, other_source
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
    glance = Glance(store.target, [store.name], thorough)
    _refuse_unless_ours(
        glance, store.name, keep_existing, partial(may_join, store.target, store.name, source, is_filtered)
    )
    return _from_source(store.name, glance.bound_state(store.name), source)


def owned_states(
    session: Session, collections: Sequence[Collection], is_planned: bool = False
) -> list[CollectionState | None]:
    """As `owned_state`, for all of them. Once work `is_planned`, no option allows another source.

    An adoption is given the states as they are, whatever collection they were written for.
    """
    glance, options, found = Glance(session.target, (each.name for each in collections)), session.options, []
    for each in collections:
        state, origin = glance.bound_state(each.name), session.source.origin(each.root)
        joins = partial(may_join, session.target, each.name, origin, bool(each.root.where))
        if options.adopt and not is_planned and each.name in glance.uuids:
            if each.name in glance.handed_over:
                raise handed_over(each.name)
            if state is None:
                joins()
            state = glance.states.get(each.name)
        elif not is_planned:
            _refuse_unless_ours(glance, each.name, each.keep_existing, joins)
        found.append(_from_source(each.name, state, None if options.new_source and not is_planned else origin))
    return found


def _refuse_unless_ours(glance: Glance, name: str, keep_existing: bool, joins: Callable[[], bool]) -> None:
    if name not in glance.uuids:
        return
    if name in glance.handed_over:
        raise handed_over(name)
    if trouble := ledger_trouble(glance, name):
        raise trouble
    if glance.bound_state(name) is None:
        # In this order: another part that starts meanwhile is in the ledger before it writes a document.
        is_free = keep_existing or glance.is_empty(name)
        if not (joins() or is_free):
            raise not_ours(name)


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
