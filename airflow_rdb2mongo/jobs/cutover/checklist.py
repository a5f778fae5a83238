"""The lines of a cutover's checklist that are about the target, and about what stays behind. Each is true by itself."""

from dataclasses import replace

from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.engine.foreign import foreign_ids
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.report.readiness import Check, LeftBehind, ledger_checks
from airflow_rdb2mongo.results import CollectionResult, Result, plural

_IDS_SHOWN = 5
_BEFORE_COMPARING = "only the comparison can tell, once every other line holds and the source is quiet"


def target_checks(session: Session, result: Result, behind: str | None, compared: bool, trusted: bool) -> list[Check]:
    """Unless everything has just been `compared`, or the log is `trusted`, a line about documents can only fail."""
    loaded, verified, balanced = ledger_checks(result)
    if not trusted:  # The comparison reads back what a load did not.
        troubled = [each for each in result.collections if each.problem_count or not each.is_loaded]
        verified = ledger_checks(replace(result, collections=troubled))[1]
    lost, foreign, uncounted = [], [], False
    for each in result.collections:
        if each.state != "done" or each.outdated:
            uncounted = True
            continue
        collection = session.collection(each.name)
        held = session.store(collection).documents.count(None if compared else each.documents)
        if held < each.documents:
            lost.append(f"{each.name}: it holds {held:,} documents, not {each.documents:,}: `verify` names them")
        elif held > each.documents and not collection.keep_existing:
            foreign.append(_foreign(session, each, held - each.documents))
    unknown = None if compared or trusted else _BEFORE_COMPARING
    checks = [
        loaded,
        _caught_up(result, behind),
        Check(verified.name, verified.missing + lost, unknown),
        Check("every document has a row", foreign, "it waits for the lines above" if uncounted or lost else unknown),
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


def _foreign(session: Session, result: CollectionResult, count: int) -> str:
    store = session.store(session.collection(result.name))
    ids = ", ".join(map(bson_bytes.show, foreign_ids(store, store.state(), _IDS_SHOWN)))
    return (
        f"{result.name}: {plural(count, 'document')} that no row gives, such as _id {ids}. Remove them, or if they "
        'belong there, give the <collection> existing="keep"'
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
