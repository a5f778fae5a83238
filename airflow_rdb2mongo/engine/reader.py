"""Read chunks from the source, each when the throttle allows it."""

from collections.abc import Callable, Iterable, Iterator

from airflow_rdb2mongo.chunks.chunk import Chunk, Span
from airflow_rdb2mongo.engine import chunking
from airflow_rdb2mongo.engine.pool import stop_if_called_off
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.engine.throttle import Throttle
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.phases.extract.scan import Scan


class Reader:
    def __init__(self, session: Session, collection: Collection, throttle: Throttle) -> None:
        self._source, self._collection, self._throttle = session.source, collection, throttle
        self._ledger = session.store(collection).ledger
        self._scan: Scan | None = None

    def expect(self, spans: Iterable[Span]) -> Iterable[Span]:
        """Gives the spans back. Naming them ahead lets a table without an index be read in one go."""
        spans, self._scan = chunking.with_scan(self._source, self._collection, spans)
        return spans

    def read(self, span: Span, then: Callable[[Chunk], Chunk] = lambda chunk: chunk) -> Iterator[Chunk]:
        """The span's chunks, for as long as there is time.

        Each goes through `then` before its connection reads again, which bounds the rows that are in memory.
        """
        chunks, is_last = chunking.read(self._source, self._collection, span, self._ledger, self._scan), False

        def next_chunk() -> Chunk | None:
            nonlocal is_last
            if is_last:
                return None
            # In this order, so that no worker waits for a connection on a turn from before a pause.
            with self._source.borrowed(), self._throttle.turn() as allowed:
                stop_if_called_off()
                if not allowed:
                    return None
                self._throttle.charge(chunk := next(chunks))
                is_last = chunk.span.high == span.high
                return then(chunk)

        return iter(next_chunk, None)
