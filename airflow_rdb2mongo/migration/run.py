"""A whole migration in one process: the DAG's phases, handing their tables on in memory."""

import os
import socket
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from uuid import uuid4

from airflow_rdb2mongo.errors import TransientError
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.migration import ownership
from airflow_rdb2mongo.migration.finish import finish
from airflow_rdb2mongo.migration.pace import Pace
from airflow_rdb2mongo.migration.pauses import end_paused, untouched
from airflow_rdb2mongo.migration.pipeline import deliver, transform
from airflow_rdb2mongo.migration.plan import unfinished
from airflow_rdb2mongo.migration.progress import Progress
from airflow_rdb2mongo.migration.rejects import RejectWatch
from airflow_rdb2mongo.migration.session import Options, Session, open_session
from airflow_rdb2mongo.phases.chunk import Chunk
from airflow_rdb2mongo.report.model import Result
from airflow_rdb2mongo.sources.settings import SourceSettings
from airflow_rdb2mongo.target.connection import MongoSettings, best_effort
from airflow_rdb2mongo.target.lease import Holder, release
from airflow_rdb2mongo.target.ledger import ChunkRecord, Head
from airflow_rdb2mongo.target.store import Store

# Waits of 1, 2, 4 ... seconds. The count starts again whenever a chunk gets through.
_ATTEMPTS = 6


def run(
    mapping: Mapping, source: SourceSettings, target: MongoSettings, options: Options, progress: Progress | None = None
) -> Result:
    return _Run(progress or Progress()).until_done(mapping, source, target, options)


class _Run:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._holder = Holder(
            uuid4().hex, f"rdb2mongo, process {os.getpid()} on {socket.gethostname()}", one_process=True
        )
        self._faults = 0

    def until_done(self, mapping: Mapping, source: SourceSettings, target: MongoSettings, options: Options) -> Result:
        connected = False
        while True:
            try:
                with open_session(mapping, source, target, options) as session:
                    connected = True
                    return self._attempt(session)
            except TransientError as error:
                self._faults += 1
                # A server that never answered is far more likely mistyped than restarting.
                if not connected or self._faults == _ATTEMPTS:
                    raise
                self._progress.say(f"{error} Trying again in {2 ** (self._faults - 1)} s.")
                time.sleep(2 ** (self._faults - 1))

    def _attempt(self, session: Session) -> Result:
        if session.options.is_late:
            return untouched(session)
        try:
            with ownership.writing(session, self._holder) as session:
                if self._faults and session.lease:  # A lease that could not be released was joined, with no wait.
                    session.lease.outwait_earlier_writes()
                if not self._migrate(session):
                    return end_paused(session)
                self._progress.advance(0, "finishing")
                return finish(session)
        finally:
            with best_effort():
                release(session.db, self._holder)

    def _migrate(self, session: Session) -> bool:
        """False where the time ran out first. One chunk is written while the next is read and built."""
        heads = [ownership.open_pass(session, collection) for collection in session.collections]
        pace = Pace(session, self._progress.say)
        self._progress.begin(session.collections)
        with ThreadPoolExecutor(1) as writer:
            writing: Future[ChunkRecord] | None = None
            for chunk, store, head, watch in _chunks(session, heads, pace):
                if writing:
                    writing.result()
                    self._faults = 0
                watch.admit(chunk)
                writing = writer.submit(deliver, chunk.for_delivery(), store, head, session.options)
                self._progress.did(chunk)
                del chunk
            if writing:
                writing.result()
        return not pace.ran_out


def _chunks(session: Session, heads: list[Head], pace: Pace) -> Iterator[tuple[Chunk, Store, Head, RejectWatch]]:
    for collection, head in zip(session.collections, heads, strict=True):
        store, watch = session.store(collection), RejectWatch(session, collection, head)
        for span in pace.expect(collection, unfinished(session, collection, head)):
            yield from ((chunk, store, head, watch) for chunk in map(transform, pace.read(collection, span)))
            if pace.ran_out:
                return
