"""One turn of a sync: everything that it does while it holds the lease."""

import time
from collections import Counter, defaultdict
from dataclasses import asdict, replace
from typing import Any

from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.jobs.sync import rescan
from airflow_rdb2mongo.jobs.sync.rebuild import Rebuilder, Stopped
from airflow_rdb2mongo.jobs.sync.changed_rows import Touched
from airflow_rdb2mongo.jobs.sync.change_feed import Trail
from airflow_rdb2mongo.engine.guards.ownership import bound_heads
from airflow_rdb2mongo.engine.throttle import Pace
from airflow_rdb2mongo.engine.chunking import MAX_ROWS
from airflow_rdb2mongo.engine.progress import Progress
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.ledger.results import read_result
from airflow_rdb2mongo.results import CollectionResult
from airflow_rdb2mongo.sources.changes import Position
from airflow_rdb2mongo.sources.source import SqlError
from airflow_rdb2mongo.targets.mongo.ledger.checkpoints import change_following, read_following
from airflow_rdb2mongo.ledger.format import UNKNOWN_FINGERPRINT
from airflow_rdb2mongo.targets.mongo.ledger.collection import Head, PassState

# With nothing in the log, the ledger is still told this often that sync is alive.
_IDLE_SECONDS = 2


class Tally:
    """What one command has done, over all its turns."""

    def __init__(self) -> None:
        self.writes: dict[str, Counter[str]] = defaultdict(Counter)
        # Why a collection was compared whole.
        self.compared: dict[str, str] = {}
        # Why the last catch-up fell short of the log's end.
        self.behind: str | None = None


class Syncer:
    """Each step raises `Stopped` where the time is up or the lease is wanted."""

    def __init__(self, session: Session, progress: Progress, tally: Tally) -> None:
        assert session.lease is not None
        self._session, self._progress, self._tally, self._epoch = session, progress, tally, session.lease.epoch
        self._pace, self._rebuilders = Pace(session, progress.say), dict[str, Rebuilder]()
        heads = dict(
            zip((each.name for each in session.collections), bound_heads(session, session.collections), strict=True)
        )
        # A collection that no run has started has nothing to follow.
        self._started = {name: head for name, head in heads.items() if head}
        self.trail = Trail(session.source, [session.collection(name) for name in self._started])
        self.following = read_following(session.db, session.names)
        self._save(list(heads), is_used=True, error=None)
        # The collections whose rows have been seen to change.
        self.changed: set[str] = set()
        # A table was altered, perhaps, so the session's layout is not to be trusted.
        self.is_outdated = False
        self._saved_at = 0.0
        self._settled: set[str] = set()
        for name, head in self._started.items():
            collection = session.collection(name)
            if head.fingerprint == UNKNOWN_FINGERPRINT:
                self._owe(name, "it was loaded by an earlier release")
            elif (head.fingerprint, head.source) != (collection.fingerprint, session.source.origin(collection.root)):
                self._owe(name, "the mapping, its tables or its source have changed")
            elif name in self.trail.routes and not self.following[name].position:
                self._owe(name, "no place in the binlog was recorded when it was loaded")

    def _save(self, names: list[str], **changes: Any) -> None:
        change_following(self._session.db, names, self._epoch, **changes)
        self.following |= {name: replace(self.following[name], **changes) for name in names}

    def _owe(self, name: str, reason: str) -> None:
        if not self.following[name].owed:
            self._save([name], owed=reason)

    def catch_up(self) -> bool:
        """Apply the log up to now. Whether it held anything for the mapped tables."""
        if not self.trail.routes:
            return False
        end, seen = self.trail.log.end(), False
        groups: dict[Position, list[str]] = defaultdict(list)
        for name in self.trail.routes:
            if (own := self.following[name]).position and not own.owed:
                groups[Position(**own.position)].append(name)
        for start, names in groups.items():
            if start != end or time.monotonic() - self._saved_at > _IDLE_SECONDS:
                seen |= self._follow(names, start, end)
        for rebuilder in self._rebuilders.values() if self._session.options.allow_deletes else ():
            rebuilder.accept_losses()
        return seen

    def _follow(self, names: list[str], start: Position, end: Position) -> bool:
        seen = False
        for touched, reached in self.trail.rounds(names, start, end):
            changed = [name for name, each in touched.items() if each]
            self.changed.update(changed)
            seen |= bool(changed)
            for name in changed:
                self._apply(name, touched[name])
            if changed:
                self._save(changed, changed_at=time.time())
            self._advance(names, reached)
            self._keep_chunks_small()
        self._tally.behind = "an XA transaction is prepared, and has not ended" if reached < end else None
        return seen

    @property
    def has_work_left(self) -> bool:
        """For `settle`: a collection is to be compared, or a chunk to be read again."""
        owes = any(own.owed for own in self.following.values())
        return owes or any(rebuilder.has_left_trouble for rebuilder in self._rebuilders.values())

    def _advance(self, names: list[str], reached: Position) -> None:
        position = asdict(reached)
        if moving := [n for n in names if self.following[n].position != position and not self.following[n].owed]:
            self._save(
                moving, position=position, synced_to=reached.at, retention_seconds=self.trail.log.retention_seconds
            )
            self._saved_at = time.monotonic()

    def _apply(self, name: str, touched: Touched) -> None:
        if not (touched.gap or self.following[name].owed):
            if name not in self._rebuilders:
                collection, done = self._session.collection(name), self._tally.writes[name]
                self._rebuilders[name] = Rebuilder(self._session, collection, self.trail, self._pace, done)
            try:
                self._rebuilders[name].apply(touched)
            except SqlError as error:  # A table may have been altered later in the log. If not, the pass says what.
                touched.gap = f"the source refused to read the changed rows (error {error.code})"
        if touched.gap:
            self.is_outdated = True
            self._rebuilders.pop(name, None)
            self._owe(name, touched.gap)

    def _keep_chunks_small(self) -> None:
        for name, rebuilder in list(self._rebuilders.items()):
            head, collection = rebuilder.book.head, self._session.collection(name)
            for record in rebuilder.book.fold():
                if record.documents > 2 * MAX_ROWS and head.state is PassState.DONE:
                    self._forget(name)
                    rescan.cut_overgrown(self._session, collection, head, record.number, self._pace)

    def _forget(self, name: str) -> None:
        self._rebuilders.pop(name, None)
        self._settled.discard(name)

    def settle(self, unfollowed: bool = True, recount: bool = False) -> None:
        """Compare the collections that need it, and read again the chunks that do.

        Those are the chunks with trouble, and a small collection's stale ones. `recount` adds any collection's stale
        chunks. A load that a run has under way is left to that run.
        """
        for name in self._started:
            collection, own = self._session.collection(name), self.following[name]
            why = own.owed or (self.trail.unfollowed.get(name) if unfollowed else None)
            if name in self._settled and not (why or recount or name in self._rebuilders):
                continue
            head = self._session.store(collection).head()
            if head.result is None and own.comparing:
                self._compare(collection, own.comparing, head)
            elif head.result and why:
                self._compare(collection, why, head)
            elif head.result:
                self._read_again(collection, head, recount or rescan.is_small(head))
            self._settled.add(name)

    def compare(self, name: str, why: str) -> CollectionResult:
        """One collection whole, though nothing is known to have changed. If nothing has, it counts as quiet still."""
        collection, changed_at = self._session.collection(name), self.following[name].changed_at
        if (result := self._compare(collection, why, self._session.store(collection).head())) is None:
            raise Stopped
        if not (result.inserted or result.updated or result.deleted or result.repair_count):
            self._save([name], changed_at=changed_at)
        return result

    def _compare(self, collection: Collection, why: str, before: Head) -> CollectionResult | None:
        name = collection.name
        until = self._session.options.whole_until
        if until is not None and time.time() >= until:
            if before.result:
                self._owe(name, why)
            return None
        if self._tally.compared.get(name) != why:
            self._progress.say(f'Comparing all of "{name}", because {why}.')
        self._tally.compared[name] = why
        if not (found := rescan.compare_whole(self._session, collection, why, self._progress)):
            self._forget(name)
            self.following |= read_following(self._session.db, [name])
            if self._session.is_late:
                raise Stopped
            return None  # The window has closed. The other collections go on.
        result = self._note(name, found)
        accounts = before.result and read_result(before.result).accounts
        if result.inserted or result.updated or result.deleted or accounts != result.accounts:
            self.changed.add(name)
        return result

    def _read_again(self, collection: Collection, head: Head, stale: bool) -> None:
        known = self._rebuilders.get(collection.name)
        records = list(known.book.records.values()) if known else self._session.store(collection).ledger.records()
        forced = self._session.options.repair or self._session.options.allow_deletes
        # What stood in the way of a write, a delete or a unique index may have been in any chunk that has changed.
        retrying = head.state is PassState.FAILED and (head.outdated or bool(known) or forced)
        numbers = {
            record.number
            for record in records
            if (record.stale and (stale or record.problem_count))
            or (retrying and (record.has_loose_ends or (record.problem_count and forced)))
        }
        if head.has_failed_verification:  # What the rebuilder holds of the chunks may be from before it.
            retrying |= head.state is PassState.DONE or any(
                record.is_in_doubt(head) for record in self._session.store(collection).ledger.records()
            )
        if numbers or retrying or rescan.is_unsettled(head, records) or (head.outdated and stale):
            self._note(collection.name, rescan.read_again(self._session, collection, head, numbers, self._progress))

    def _note(self, name: str, result: CollectionResult | None) -> CollectionResult:
        self._forget(name)
        self.following |= read_following(self._session.db, [name])
        if result is None:
            raise Stopped
        self._tally.writes[name].update(inserted=result.inserted, updated=result.updated, deleted=result.deleted)
        return result
