"""A whole migration in one process: the DAG's phases, handing their tables on in memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.migration.attempts import Attempts
from airflow_rdb2mongo.migration.finish import finish
from airflow_rdb2mongo.migration.ownership import open_passes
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
from airflow_rdb2mongo.target.connection import MongoSettings
from airflow_rdb2mongo.target.ledger import ChunkRecord, Head
from airflow_rdb2mongo.target.store import Store


def run(
    mapping: Mapping, source: SourceSettings, target: MongoSettings, options: Options, progress: Progress | None = None
) -> Result:
    told = progress or Progress()
    attempts = Attempts(told, "run")

    def attempt(session: Session) -> Result:
        if session.is_late:
            return untouched(session)
        with attempts.writing(session) as session:
            if not migrate(session, open_passes(session), told, attempts.got_through):
                return end_paused(session)
            told.advance(0, "finishing")
            return finish(session)

    return attempts.until_done(partial(open_session, mapping, source, target, options), attempt)


def migrate(
    session: Session, heads: list[Head], progress: Progress, got_through: Callable[[], None] = lambda: None
) -> bool:
    """The chunks that are left; False where the time ran out first. One is written while the next is read and built."""
    pace = Pace(session, progress.say)
    progress.begin(session.collections)
    with ThreadPoolExecutor(1) as writer:
        writing: Future[ChunkRecord] | None = None
        for chunk, store, head, watch in _chunks(session, heads, pace):
            if writing:
                writing.result()
                got_through()
            watch.admit(chunk)
            writing = writer.submit(deliver, chunk.for_delivery(), store, head, session.options)
            progress.did(chunk)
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
