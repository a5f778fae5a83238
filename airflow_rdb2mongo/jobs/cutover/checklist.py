"""The lines of a cutover's checklist that are about the target, and about what stays behind. Each is true by itself."""

from collections import defaultdict
from dataclasses import replace

from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.engine.foreign import foreign_ids
from airflow_rdb2mongo.engine.parts.siblings import held_by_siblings, is_shared_with_a_writer
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.mapping.part_names import stored_in
from airflow_rdb2mongo.report.readiness import Check, LeftBehind, ledger_checks
from airflow_rdb2mongo.results import CollectionResult, Result, plural
from airflow_rdb2mongo.targets.base import Store

_IDS_SHOWN = 5
_SHARED = "another part of a collection is being written to, so its documents cannot be counted"
_BEFORE_COMPARING = "only the comparison can tell, once every other line holds and the source is quiet"


def target_checks(session: Session, result: Result, behind: str | None, compared: bool, trusted: bool) -> list[Check]:
    """Unless everything has just been `compared`, or the log is `trusted`, a line about documents can only fail."""
    loaded, verified, balanced = ledger_checks(result)
    if not trusted:  # The comparison reads back what a load did not.
        troubled = [each for each in result.collections if each.problem_count or not each.is_loaded]
        verified = ledger_checks(replace(result, collections=troubled))[1]
    lost, foreign, uncounted, is_shared = [], [], False, False
    for name, parts in _by_collection(result).items():
        if any(each.state != "done" or each.outdated for each in parts):
            uncounted = True
            continue
        collection = session.collection(parts[0].name)
        store = session.store(collection)
        if is_shared_with_a_writer(store):
            is_shared = True
            continue
        due = parts[0].documents + held_by_siblings(store)
        held = store.documents.count(None if compared else due)
        if held < due:
            lost.append(f"{name}: it holds {held:,} documents, not {due:,}: `verify` names them")
        elif held > due and not collection.keep_existing:
            foreign.append(_foreign(store, held - due))
    unknown = None if compared or trusted else _BEFORE_COMPARING
    uncertain = "it waits for the lines above" if uncounted or lost else _SHARED if is_shared else unknown
    checks = [
        loaded,
        _caught_up(result, behind),
        Check(verified.name, verified.missing + lost, unknown),
        Check("every document has a row", foreign, uncertain),
        balanced,
        _indexes(session, result),
    ]
    if all(collection.keep_existing for collection in session.collections):
        del checks[3]
    elif any(collection.keep_existing for collection in session.collections):
        checks[3] = replace(checks[3], name='but for existing="keep", every document has a row')
    return checks


def _caught_up(result: Result, behind: str | None) -> Check:
    own = [f"{each.name}: {each.sync.behind}" for each in result.collections if each.sync and each.sync.behind]
    is_known = all(each.state == "done" for each in result.collections)
    unknown = None if is_known else "not every collection is loaded without a problem"
    return Check("sync has caught up", [behind] if behind else own, unknown)


def _by_collection(result: Result) -> dict[str, list[CollectionResult]]:
    parts = defaultdict(list)
    for each in result.collections:
        parts[stored_in(each.name)].append(each)
    return parts


def _foreign(store: Store, count: int) -> str:
    ids = ", ".join(map(bson_bytes.show, foreign_ids(store, _IDS_SHOWN)))
    return (
        f"{stored_in(store.name)}: {plural(count, 'document')} that no row gives, such as _id {ids}. Remove them, "
        'or if they belong there, give the <collection> existing="keep"'
    )


def _indexes(session: Session, result: Result) -> Check:
    faults = []
    for each in result.collections:
        collection = session.collection(each.name)
        if collection.indexes:
            faults += [f"{each.name}: {said}" for said in session.store(collection).indexes.faults(collection.indexes)]
    return Check("the indexes are built", faults)


def rejects_check(result: Result, left_behind: list[LeftBehind], accepted: bool) -> Check:
    missing = [
        f"{each.name}: {plural(each.set_aside, 'row')} not migrated: see `rdb2mongo rejects`, then add --accept-rejects"
        for each in result.collections
        if each.set_aside
    ]
    missing += [
        f"{each.name}: {each.detail} that no document refers to: give the table a <collection>, or add --accept-rejects"
        for each in left_behind
        if each.kind == "unreferenced rows"
    ]
    is_known = accepted or all(each.finished_at for each in result.collections)
    name = "set-aside and unreferenced rows are accepted"
    return Check(name, [] if accepted else missing, None if is_known else "it waits for the load")


def unmapped_check(left_behind: list[LeftBehind], accepted: bool) -> Check:
    missing = [
        f"{each.name} is in no collection: map it, or add --accept-unmapped"
        for each in left_behind
        if each.kind == "unmapped table" and each.rows != 0 and not accepted
    ]
    return Check("every table with rows is mapped, or accepted as unmapped", missing)
