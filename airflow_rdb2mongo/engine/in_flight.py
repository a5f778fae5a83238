"""Bound the chunks that have been built and are not yet written."""

import threading
from collections.abc import Iterator

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.engine.chunking import CHUNK_BYTES
from airflow_rdb2mongo.engine.pool import stop_if_called_off

# A chunk with fewer bytes is all round trips, and takes no worker.
LIGHT_BYTES = 2**18
_LOOK_SECONDS = 0.5


class InFlight:
    """A chunk takes one of the workers, and an oversized one takes as many as it has memory for."""

    def __init__(self, workers: int, readers: int) -> None:
        self._readers = threading.Semaphore(readers)
        self._workers = self._free = workers
        self._changed = threading.Condition()

    def add_next(self, chunks: Iterator[Chunk]) -> Chunk | None:
        """It waits for room, and meanwhile no further reading takes its place.

        It must not wait with a connection to the source, which a write may need for `max-rejects`.
        """
        with self._readers:
            if (chunk := next(chunks, None)) is not None:
                needed = self._needs(chunk)
                with self._changed:
                    while not self._changed.wait_for(lambda: self._free >= needed, _LOOK_SECONDS):
                        stop_if_called_off()
                    self._free -= needed
            return chunk

    def remove(self, chunk: Chunk) -> None:
        with self._changed:
            self._free += self._needs(chunk)
            self._changed.notify_all()

    def _needs(self, chunk: Chunk) -> int:
        size: int = sum(array.nbytes for array in (chunk.nested.built.bson, *chunk.audit_rows))
        return 0 if size <= LIGHT_BYTES else min(max(round(size / CHUNK_BYTES), 1), self._workers)
