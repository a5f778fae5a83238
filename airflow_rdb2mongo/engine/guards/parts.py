"""Refuse a part that would take another's place, or load its rows a second time."""

from airflow_rdb2mongo.engine.guards.binding import other_source, show_source
from airflow_rdb2mongo.engine.parts.finding import is_from, mapped_table
from airflow_rdb2mongo.engine.parts.siblings import siblings
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.mapping.part_names import base_of, is_part, stored_in
from airflow_rdb2mongo.targets.base import Target

_RESET = "`rdb2mongo reset` with that mapping removes its documents"


def may_join(target: Target, name: str, source: dict[str, str] | None, is_filtered: bool) -> bool:
    """For one that has yet to start: whether the collection's documents are other parts'.

    Two parts that are `is_filtered` by a `where` may share a table.
    """
    others = siblings(target.store(name))
    for other, part in others.items():
        loaded = f'"{other}" was migrated from {show_source(part.source)}'
        if not is_part(name) or base_of(name) == other or name == base_of(other):
            raise RefusedError(
                f"{loaded}, into the same collection. Nothing was written. To load beside it, give this <collection> "
                f'a part="..." of its own. If this mapping is to take its place, {_RESET}.'
            )
        if part.source == source and not is_filtered:
            raise RefusedError(
                f'{loaded}, and "{name}" would load those rows into "{stored_in(name)}" again. Nothing was written. '
                f"Go on with the mapping as it was then. Otherwise {_RESET}."
            )
    return bool(others)


def refuse_others_parts(session: Session) -> None:
    """A part that seems to have lost its table may be another server's, or another pattern's."""
    if session.options.new_source or not session.vanished:
        return
    here = session.source.origin(session.collections[0].root)
    for name, state in session.ledger.states(session.vanished).items():
        is_ours = state.source["server"] == here["server"] and is_from(session.written, name, state.source)
        if not is_ours and state.uuid == session.target.store(name).documents.uuid():
            raise other_source(name, state.source, here | {"table": mapped_table(session.written, name)})
