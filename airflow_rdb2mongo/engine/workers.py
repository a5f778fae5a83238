"""Take a pass's chunks through the phases in one process, handing them on in memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.engine.chunking import unfinished
from airflow_rdb2mongo.engine.door import Door
from airflow_rdb2mongo.engine.pipeline import build, for_delivery
from airflow_rdb2mongo.engine.progress import Progress
from airflow_rdb2mongo.engine.reader import Reader
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.engine.throttle import Throttle
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.states import CollectionState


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
        reader = Reader(session, collection, throttle)
        for span in reader.expect(unfinished(session, collection, state)):
            yield from ((chunk, door) for chunk in map(partial(build, validator=validator), reader.read(span)))
            if throttle.ran_out:
                return
