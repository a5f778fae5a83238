"""Refuse a part that would take another's place, load its rows a second time, or claim its documents."""

from collections import defaultdict
from collections.abc import Mapping

from airflow_rdb2mongo.engine.guards.binding import other_source, show_source
from airflow_rdb2mongo.engine.parts.finding import is_from, mapped_table
from airflow_rdb2mongo.engine.parts.siblings import siblings
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.errors import DataError, RefusedError
from airflow_rdb2mongo.layout.moves import can_change_part
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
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


def refuse_shared_documents(session: Session, records: Mapping[str, list[ChunkRecord]]) -> None:
    """Two tasks may each take one document for their own part's, where equal rows meet an adoption or a retry."""
    parts: dict[str, list[str]] = defaultdict(list)
    for collection in filter(can_change_part, session.collections):
        parts[base_of(collection.name)].append(collection.name)
    for names in parts.values():
        own = [record for name in names for record in records[name]]
        if len(names) == 1 or any(record.stale or record.has_loose_ends for record in own):
            continue  # Their counts are not final.
        held, documents = sum(record.documents for record in own), session.target.store(names[0]).documents
        if documents.estimate() < held and (stored := documents.count()) < held:
            raise DataError(
                f'The parts of "{stored_in(names[0])}" have {held:,} documents between them, and it holds {stored:,}. '
                'If two parts give one _id, put _part into id="...". If documents were deleted, run with --repair.'
            )
