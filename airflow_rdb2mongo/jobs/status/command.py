"""The state of a migration, from the ledger alone. `status`, the tab, the report, the metrics and cutover show this."""

import time
from collections.abc import Container, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from airflow_rdb2mongo.errors import LedgerError, TransientError
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.engine.row_account import add_up
from airflow_rdb2mongo.engine.guards.binding import ledger_trouble, not_ours
from airflow_rdb2mongo.ledger.results import read_result
from airflow_rdb2mongo.engine.summary import current, summarise, with_problems
from airflow_rdb2mongo.phases.clean import CORRECTED, REPLACED, SET_ASIDE
from airflow_rdb2mongo.phases.load.differences import PROBLEM
from airflow_rdb2mongo.results import Account, CollectionResult, Problem, Result, SyncState
from airflow_rdb2mongo.targets.mongo.connection import Db
from airflow_rdb2mongo.targets.mongo.ledger.controls import HELD, read_controls
from airflow_rdb2mongo.targets.mongo.ledger.checkpoints import Following, read_following
from airflow_rdb2mongo.targets.mongo.handover import is_handed_over
from airflow_rdb2mongo.targets.mongo.ledger.lease import Manner, active_holder
from airflow_rdb2mongo.targets.mongo.ledger.collection import ChunkRecord, Head, PassState
from airflow_rdb2mongo.targets.mongo.store import Store

# Adding up a table whose rows the chunks share means reading each chunk's marks, too much for a glance at more.
_MARKED_CHUNKS = 100


def status(mapping: Mapping, db: Db, with_sync: bool = False) -> Result:
    keeping = [each.name for each in mapping.collections if each.keep_existing]
    return status_of(mapping.names, db, with_sync or bool(mapping.sync_every), keeping)


def status_of(names: list[str], db: Db, with_sync: bool, keeping: Container[str] = ()) -> Result:
    """`with_sync` shows the place in the log even before any sync has run. `keeping` have existing="keep"."""
    results, controls = [], read_controls(db, names)
    for name, own in read_following(db, names).items():
        result = _status(db, name, own, is_exclusive=name not in keeping)
        waiting = HELD if controls.paused else controls.waiting if result.state == "running" else result.waiting
        result = replace(result, waiting=waiting)
        results.append(_with_sync(result, own) if (with_sync or own.is_used) and not result.sync else result)
    return Result("migration", results)


def kept_rows(mapping: Mapping, db: Db, with_corrected: bool) -> Iterator[dict[str, Any]]:
    for collection in mapping.collections:
        yield from Store(db, collection.name).kept_rows.read([SET_ASIDE, REPLACED, *[CORRECTED] * with_corrected])


def _with_sync(result: CollectionResult, own: Following) -> CollectionResult:
    def iso(moment: float | None) -> str | None:
        return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds") if moment else None

    if not own.synced_to:
        return replace(result, sync=SyncState())
    if result.state == "not started":
        return replace(result, sync=SyncState(behind="it was dropped after it was loaded, and a run loads it afresh"))
    lag, behind = round(max(time.time() - own.synced_to, 0), 1), None
    if why := own.owed or (own.comparing if result.finished_at is None else None):
        behind = f"it has yet to be compared whole, because {why}"
    left = round(own.retention_seconds - lag) if own.retention_seconds else None
    sync = SyncState(iso(own.synced_to), lag, left, behind, sealed_at=iso(own.sealed_at), trusted_log=own.trusted_log)
    written = [Problem("written", f"{own.written_to}.")] if own.written_to else []
    return with_problems(replace(result, sync=sync), written)


def _status(db: Db, name: str, own: Following, is_exclusive: bool) -> CollectionResult:
    store = Store(db, name)
    head, uuid = store.ledger.head(), store.documents.uuid()
    if uuid is not None and is_handed_over(db, name):
        return CollectionResult(name, "done", store.documents.estimate(), sync=SyncState(handed_over=True))
    try:
        if trouble := ledger_trouble(store, head, uuid):
            raise trouble
        if head is None or head.uuid != uuid:
            if is_exclusive and not store.documents.is_empty():
                raise not_ours(name)
            result = CollectionResult(name, "not started")
            if own.sealed_at:
                result = with_problems(result, [Problem("error", "it was dropped or renamed after it was sealed.")])
        elif head.result is None:
            # A sync that holds the lease is at work on the pass only if it began that pass.
            is_at_work = active_holder(db, [name], tuple(Manner) if own.comparing else (Manner.KEEPS,))
            result = _unfinished(store, head, bool(is_at_work), is_syncs=bool(own.comparing))
        else:
            result = _with_verification(_finished(store, head, head.result), head)
    except LedgerError as error:
        unknown = CollectionResult(name, "failed", store.documents.estimate())
        return with_problems(unknown, [Problem("error", str(error))])
    # A run that has failed at something and goes on is trying again.
    if own.error and result.state != "running" and not (head and head.error and head.error[:100] in own.error):
        result = with_problems(result, [Problem("error", own.error)])
    return result


def _unfinished(store: Store, head: Head, is_at_work: bool, is_syncs: bool) -> CollectionResult:
    records = store.ledger.records()
    try:
        result = summarise(store, head, records, with_shared=len(records) <= _MARKED_CHUNKS)
    except TransientError:  # A full temporary folder, which stops the run, must not hide its status too.
        result = summarise(store, head, records, with_shared=False)
    # Chunks that this pass has yet to reach hold documents too. So do those cut on an earlier key, until it ends.
    held = sum(record.documents for record in current(head, records))
    result = replace(
        result,
        documents=max(held, sum(record.documents for record in records) - held),
        rows_done=result.accounts[0].source_rows,
        rows_estimated=head.uses[0]["estimated_rows"],
        verified=False,
    )
    if any(record.version and record.is_in_doubt(head) for record in records):
        result = _with_verification(result, head)
    if head.state is PassState.FAILED:
        cure = "" if is_syncs else " A run began this pass, and only a run goes on with it."
        return with_problems(result, [Problem("error", f"{head.error}{cure}")])
    if head.state is PassState.PAUSED:
        return replace(result, state="paused")
    if not is_at_work:
        return replace(result, state="stopped")
    rate, left = _rate(head, records), result.rows_estimated - result.rows_done
    result = replace(result, rows_per_second=rate, seconds_left=left // rate if rate and left > 0 else None)
    return replace(result, state="running")


def _finished(store: Store, head: Head, stored: dict[str, Any]) -> CollectionResult:
    result = read_result(stored)
    if not head.outdated:
        return result
    result = replace(result, outdated=True, documents=max(store.documents.estimate() - result.foreign, 0))
    if result.set_aside or store.kept_rows.has_set_aside():
        result = replace(result, accounts=[_with_listed(store, head, each) for each in result.accounts])
    troubled = [record for record in store.ledger.records() if record.stale and record.problem_count]
    return with_problems(result, [PROBLEM.decode(problem) for record in troubled for problem in record.problems])


def _with_verification(result: CollectionResult, head: Head) -> CollectionResult:
    if head.verification is None:
        return result
    later = read_result(head.verification)
    if later.problem_count:
        known = {problem.key for problem in result.problems}
        new = [problem for problem in later.problems if problem.key not in known]
        return with_problems(result, new, later.problem_count - len(later.problems) + len(new))
    return replace(result, verified=result.state == "done")


def _with_listed(store: Store, head: Head, account: Account) -> Account:
    """Sync keeps the list of set-aside rows up to date, where the other counts wait."""
    reasons = dict(sorted(store.kept_rows.reasons(head.pass_number, account.path, []).items()))
    return replace(account, set_aside=sum(reasons.values()), reasons=reasons)


def _rate(head: Head, records: list[ChunkRecord]) -> int | None:
    """Root rows a second, since the latest run read its first chunk of them. None once they are all done."""
    root = head.uses[0]
    own = [record for record in records if record.scope == root["scope"]]
    done = [record for record in own if record.is_done(head.pass_number, verifying=False)]
    if len(done) in (0, len(own)):
        return None
    epoch = max(record.epoch for record in done)
    latest = [record for record in done if record.epoch == epoch]
    [account] = add_up([root], (count for record in latest for count in record.counts), (), complete=False)
    seconds = time.time() - min(int(record.reading) for record in latest) / 1e9
    return max(round(account.source_rows / seconds), 1) if seconds > 0 else None
