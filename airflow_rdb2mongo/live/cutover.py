"""Go or no-go. On go the migration is sealed, and its collections are the application's."""

import time
from dataclasses import asdict
from functools import partial

from airflow_rdb2mongo.live.rebuild import Stopped
from airflow_rdb2mongo.live.seal import sealed_status
from airflow_rdb2mongo.live.sync import Live, live_turn
from airflow_rdb2mongo.live.syncer import Tally
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.migration.attempts import Attempts
from airflow_rdb2mongo.migration.progress import Progress
from airflow_rdb2mongo.migration.session import Options, Session, open_session
from airflow_rdb2mongo.migration.status import status
from airflow_rdb2mongo.report.model import CollectionResult, plural
from airflow_rdb2mongo.report.readiness import Check, Readiness
from airflow_rdb2mongo.sources.settings import SourceSettings
from airflow_rdb2mongo.target.connection import MongoSettings
from airflow_rdb2mongo.target.controls import read_controls
from airflow_rdb2mongo.target.following import change_following, read_following
from airflow_rdb2mongo.target.lease import LeaseHeldError, active_holder

_LOADED, _CAUGHT_UP, _QUIET = "the load is complete", "sync has caught up", "the source is read-only or quiet"
_VERIFIED, _BALANCED = "every document is verified", "the row account balances"
_INDEXED, _ACCEPTED = "the indexes are built", "set-aside rows are accepted"
# `read_only` does not bind an administrator, and some applications log in as one.
_READ_ONLY_SECONDS = 3


def cutover(
    mapping: Mapping,
    source: SourceSettings,
    target: MongoSettings,
    progress: Progress,
    quiet_for: float,
    accept_rejects: bool,
    seal: bool = True,
) -> Readiness:
    attempts, tally = Attempts(progress, "cutover"), Tally()

    def attempt(session: Session) -> Readiness:
        following = read_following(session.db, session.names).values()
        if all(own.sealed_at for own in following):
            return _already_sealed(session)
        if read_controls(session.db, session.names).paused:
            return Readiness([Check(_CAUGHT_UP, ["the migration is paused: `rdb2mongo resume` lets it go on"])])
        try:
            with live_turn(session, attempts, progress, tally) as live:
                checks = _Cutover(live, tally, progress, quiet_for, accept_rejects).checks()
                readiness = Readiness(checks, sealed=seal and not any(check.missing for check in checks))
                sealing = {"sealed_at": time.time(), "written_to": None} if readiness.sealed else {}
                assert live.session.lease is not None
                stored = [asdict(check) for check in checks]
                change_following(session.db, session.names, live.session.lease.epoch, checks=stored, **sealing)
                return readiness
        except (LeaseHeldError, Stopped):
            holder = active_holder(session.db, session.names) or "another run"
            return Readiness([Check(_LOADED, [f"a run is writing: {holder}"])])

    return attempts.until_done(partial(open_session, mapping, source, target, Options()), attempt)


def _already_sealed(session: Session) -> Readiness:
    results = sealed_status(session).collections
    written = [
        f"{each.name}: {problem.message}" for each in results for problem in each.problems if problem.kind == "written"
    ]
    return Readiness([Check("the source has been quiet since the migration was sealed", written)], sealed=True)


class _Cutover:
    def __init__(self, live: Live, tally: Tally, progress: Progress, quiet_for: float, accept_rejects: bool) -> None:
        self._live, self._tally, self._progress = live, tally, progress
        self._quiet_for, self._accept_rejects = quiet_for, accept_rejects

    def checks(self) -> list[Check]:
        live = self._live
        was_read_only = live.session.source.is_read_only()
        live.up_to_now(recount=True, thorough=True)
        checks = self._of_the_target()
        # Without a log, only a pass that finds nothing to change shows quiet, and it counts from the end of this one.
        marks = [own.changed_at for own in live.syncer.following.values()]
        quiet_since = time.time() if live.syncer.trail.unfollowed else max(marks)
        needed = min(self._quiet_for, _READ_ONLY_SECONDS) if was_read_only else self._quiet_for
        left = quiet_since + needed - time.time()
        if any(check.missing for check in checks):  # It is no-go anyway, so there is no wait.
            waiting = f"it takes writes, and is not known to have been quiet for {self._quiet_for:g} s"
            return [*checks, Check(_QUIET, [waiting] * (left > 0 and not was_read_only))]
        changed = self._changed_within(left, compare=not was_read_only)
        if was_read_only and not live.session.source.is_read_only():
            return [*checks, Check(_QUIET, ["it was read-only, and no longer is"])]
        written = [f'the tables of "{name}" are still being written to' for name in sorted(changed)]
        return [*checks, Check(_QUIET, written)]

    def _changed_within(self, seconds: float, compare: bool) -> set[str]:
        live, until = self._live, time.time() + seconds
        live.syncer.changed.clear()
        if seconds > 0:
            self._progress.say(f"Waiting {seconds:.0f} s to see that the source stays quiet.")
        while True:
            is_last = time.time() >= until
            live.catch_up()
            if is_last or live.syncer.changed:
                break
            time.sleep(min(max(until - time.time(), 0), 1))
        if compare and not live.syncer.changed:
            live.settle()
            live.catch_up()
        return live.syncer.changed | (set(live.session.names) if self._tally.behind else set())

    def _of_the_target(self) -> list[Check]:
        session, found = self._live.session, dict[str, list[str]]()
        for result in status(session.mapping, session.db, with_sync=True).collections:
            for name, missing in self._missing(result).items():
                found.setdefault(name, []).extend(f"{result.name}: {each}" for each in missing)
        names = (_LOADED, _CAUGHT_UP, _VERIFIED, _BALANCED, _INDEXED, _ACCEPTED)
        return [Check(name, found.get(name, [])) for name in names]

    def _missing(self, result: CollectionResult) -> dict[str, list[str]]:
        session = self._live.session
        collection = session.collection(result.name)
        store = session.store(collection)
        head = store.ledger.head()
        if result.state == "not started" or head is None or head.result is None:
            cause = f": {result.problems[0].message}" if result.problems else ". `rdb2mongo run` goes on with it"
            waits = ["it waits for the load"]
            return {
                _LOADED: [f"its load is {result.state}{cause}"],
                _VERIFIED: waits,
                _BALANCED: waits,
                _INDEXED: waits,
            }
        assert result.sync is not None
        problems = [f"_id {each.key}: {each.message}" if each.key else each.message for each in result.problems]
        unverified = [] if result.verified or problems else ["it has not been read back: run `rdb2mongo verify`"]
        if not problems and (lost := result.documents + result.foreign) > (held := store.documents.count(lost)):
            unverified.append(f"it holds {held:,} documents, not {lost:,}: run `rdb2mongo verify`")
        set_aside = 0 if self._accept_rejects else result.set_aside
        return {
            _LOADED: problems if head.state == "failed" else [],
            _CAUGHT_UP: list(filter(None, [self._tally.behind or result.sync.behind])),
            _VERIFIED: unverified + ([] if head.state == "failed" else problems),
            _BALANCED: [
                f"{each.path} is off by {plural(abs(each.drift), 'row')}" for each in result.accounts if each.drift
            ],
            _INDEXED: [
                f"{name} is missing: `rdb2mongo run` builds it"
                for name in sorted({index.name for index in collection.indexes} - store.indexes.names())
            ],
            _ACCEPTED: [f"{plural(set_aside, 'row')} not migrated: see `rdb2mongo rejects`, then add --accept-rejects"]
            * bool(set_aside),
        }
