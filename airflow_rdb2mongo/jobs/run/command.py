"""A whole migration in one process: the DAG's phases, handing their tables on in memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.engine.adoption import adopt_sealed
from airflow_rdb2mongo.engine.chunking import unfinished
from airflow_rdb2mongo.engine.door import Door
from airflow_rdb2mongo.engine.finish import finish
from airflow_rdb2mongo.engine.guards.ownership import open_passes
from airflow_rdb2mongo.engine.pipeline import build, for_delivery
from airflow_rdb2mongo.engine.progress import Progress
from airflow_rdb2mongo.engine.retries import Attempts
from airflow_rdb2mongo.engine.session import Options, Session
from airflow_rdb2mongo.engine.throttle import Throttle
from airflow_rdb2mongo.jobs.run.pauses import end_paused, untouched
from airflow_rdb2mongo.jobs.status.command import status
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.states import CollectionState
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.results import Result
from airflow_rdb2mongo.sources.settings import SourceSettings
from airflow_rdb2mongo.targets.registry import TargetSettings


def run(
    mapping: Mapping, source: SourceSettings, target: TargetSettings, options: Options, progress: Progress | None = None
) -> Result:
    told = progress or Progress()
    attempts = Attempts(told, "run")

    def attempt(session: Session) -> Result:
        if options.adopt and adopt_sealed(session):
            told.say("The migration is sealed, and stays so. Its ledger fits the collections; no document was written.")
            return status(mapping, session.target)
        if session.is_late:
            return untouched(session)
        with attempts.writing(session) as session:
            if not migrate(session, open_passes(session), told, attempts.got_through):
                return end_paused(session)
            told.advance(0, "finishing")
            return finish(session)

    return attempts.until_done(lambda: mapping, source, target, options, attempt)


def migrate(
    session: Session, states: list[CollectionState], progress: Progress, got_through: Callable[[], None] = lambda: None
) -> bool:
    """The chunks that are left; False where the time ran out first. One is written while the next is read and built."""
    throttle = Throttle(session, progress.say)
    progress.begin(session.collections)
    with ThreadPoolExecutor(1) as writer:
        writing: Future[ChunkRecord] | None = None
        for chunk, door in _chunks(session, states, throttle):
            if writing:
                writing.result()
                got_through()
            writing = writer.submit(door.prepare(for_delivery(chunk)))
            progress.did(chunk)
            del chunk
        if writing:
            writing.result()
    return not throttle.ran_out


def _chunks(session: Session, states: list[CollectionState], throttle: Throttle) -> Iterator[tuple[Chunk, Door]]:
    for collection, state in zip(session.collections, states, strict=True):
        door, validator = Door(session, collection, state), session.validators.get(collection.name)
        for span in throttle.expect(collection, unfinished(session, collection, state)):
            yield from (
                (chunk, door) for chunk in map(partial(build, validator=validator), throttle.read(collection, span))
            )
            if throttle.ran_out:
                return
