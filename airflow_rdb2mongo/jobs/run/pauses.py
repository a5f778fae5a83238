"""A run that ends with work left."""

from dataclasses import replace

from airflow_rdb2mongo.engine.guards.ownership import bound_heads, current_heads
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.jobs.status.command import status
from airflow_rdb2mongo.results import Result
from airflow_rdb2mongo.targets.mongo.ledger.collection import PassState


def end_paused(session: Session) -> Result:
    for collection, head in zip(session.collections, current_heads(session, session.collections), strict=True):
        session.store(collection).ledger.save_head(head.becoming(PassState.PAUSED), error=None)
    return status(session.mapping, session.db)


def untouched(session: Session) -> Result:
    """For a run that starts nothing. The ledger stays as it is; whatever is not done has work left."""
    found = status(session.mapping, session.db).collections
    return Result("migration", found if is_migrated(session) else [replace(result, state="paused") for result in found])


def is_migrated(session: Session) -> bool:
    """Whether the last pass ended well, with the mapping, the tables and the source as they are now."""
    return all(
        head
        and head.state is PassState.DONE
        and (head.fingerprint, head.source) == (each.fingerprint, session.source.origin(each.root))
        for each, head in zip(session.collections, bound_heads(session, session.collections), strict=True)
    )
