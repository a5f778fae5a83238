"""End a pass: make sure that every chunk was done, then delete, build indexes and record the result."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from airflow_rdb2mongo.engine.guards.ownership import current_states
from airflow_rdb2mongo.engine.guards.rejects import too_many
from airflow_rdb2mongo.engine.indexes import drop_unwanted
from airflow_rdb2mongo.engine.outdated_rows import drop_outdated_rows
from airflow_rdb2mongo.engine.parts.moves import release_moved
from airflow_rdb2mongo.engine.parts.siblings import count_foreign, indexes_of_siblings
from airflow_rdb2mongo.engine.parts.vanished import retire
from airflow_rdb2mongo.engine.reconciler.reconcile import Reconciler
from airflow_rdb2mongo.engine.reconciler.rereading import Chunks
from airflow_rdb2mongo.engine.session import Session, lay_out
from airflow_rdb2mongo.engine.summary import current, is_complete, summarise, with_problems
from airflow_rdb2mongo.errors import DataError, GuardError, RefusedError
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.layout.moves import can_change_part
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.results import stored_result
from airflow_rdb2mongo.ledger.states import CollectionState, PassState
from airflow_rdb2mongo.phases.load import unlist
from airflow_rdb2mongo.results import CollectionResult, Problem, Result


def finish(session: Session) -> Result:
    # Read afresh: a table altered during the run has left a mixture of old and new documents.
    names = [collection.name for collection in session.collections]
    session = replace(session, collections=lay_out(session.mapping, session.source, names))
    states = current_states(session, session.collections)
    chunks = [session.store(collection).ledger.records() for collection in session.collections]
    passes = list(zip(session.collections, states, chunks, strict=True))
    succeeded, keeping = True, session.ledger.with_audit_rows()
    for collection, state, records in passes:
        store, keeps_rows = session.store(collection), collection.name in keeping
        if not is_complete(state, records, session.options.wants_verified):
            raise RefusedError(
                f'Some chunks of "{collection.name}" were not migrated. Mend what failed, and run again.'
            )
        if keeps_rows:
            store.audit_rows.drop_before(state.pass_number)
            if state.outdated and not any(record.stale for record in records):
                drop_outdated_rows(store, records)
        if troubled := [record for record in current(state, records) if record.problem_count]:
            # The reconciler may yet explain a problem of a chunk that has changed, or that shares an id.
            succeeded &= all(record.stale or record.contested for record in troubled)
        elif (
            keeps_rows
            and store.audit_rows.has_set_aside()
            and (messages := too_many(collection, summarise(store, state, records).accounts))
        ):
            raise GuardError("\n".join(messages))
    moved = release_moved(session) if succeeded else {}
    retired = retire(session) if succeeded and not session.options.by_sync else []
    results = {}
    # A unique index may hold a part's write back until another part has made its deletes.
    for collection, state, records in sorted(passes, key=_waits_for_other_parts):
        if can_change_part(collection):
            records = session.store(collection).ledger.records()
        results[collection.name] = _finish(
            session, collection, state, records, succeeded, moved.get(collection.name, 0)
        )
    retired = [replace(each, deleted=each.deleted + moved.get(each.name, 0)) for each in retired]
    return Result("migration", [*(results[each.name] for each in session.collections), *retired])


def _waits_for_other_parts(one: tuple[Collection, CollectionState, list[ChunkRecord]]) -> bool:
    collection, _, records = one
    return collection.part is not None and any(record.clashing for record in records)


def _finish(
    session: Session,
    collection: Collection,
    state: CollectionState,
    records: list[ChunkRecord],
    may_delete: bool,
    moved: int,
) -> CollectionResult:
    store = session.store(collection)
    chunks = Chunks(session, collection, state, records)
    reconciler = Reconciler(chunks)
    reconciler.run(may_delete)
    records = chunks.records
    result = summarise(store, state, records, partial(unlist, store))
    result = with_problems(result, reconciler.problems, reconciler.problem_count)
    if any(record.gone or record.withheld for record in records) and not result.problem_count:
        result = with_problems(
            result, [Problem("deletes", "its deletes wait until no other collection of the mapping fails.")]
        )
    if collection.indexes:
        others = store.indexes.names() - (indexes_of_siblings(store) if collection.part is not None else set())
        new = {index.name for index in collection.indexes} - others
        state = replace(state, indexes=sorted(new.union(state.indexes)))
        store.ledger.save_state(state)
    for index in collection.indexes:
        try:
            store.indexes.build(index)
        except DataError as error:
            result = with_problems(result, [Problem("index", str(error))])
    state = replace(state, indexes=sorted(drop_unwanted(store, collection, state.indexes)))
    result = replace(
        result,
        deleted=reconciler.deleted + moved,
        foreign=count_foreign(store, result.documents + sum(record.gone for record in records)),
        finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
        outdated=any(record.stale for record in records),
    )
    is_done, options = result.state == "done", session.options
    state = replace(
        state.becoming(PassState.DONE if is_done else PassState.FAILED),
        result=stored_result(result),
        outdated=result.outdated,
        redefined=state.redefined and not is_done,
        distrusted=any(problem.kind == "deletes" for problem in result.problems),
    )
    accepted = is_done and (options.allow_deletes or not options.by_sync)
    store.ledger.save_state(state, chunks.door.deletes.closing_totals(records, accepted), error=None)
    if is_done and state.has_failed_verification:  # The reconciler has read its chunks back.
        store.ledger.forget_verification(state)
    return result
