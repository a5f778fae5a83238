"""Read chunks from the source, each when the throttle allows it."""

from collections.abc import Iterable, Iterator

from airflow_rdb2mongo.chunks.chunk import Chunk, Span
from airflow_rdb2mongo.engine import chunking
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

    def read(self, span: Span) -> Iterator[Chunk]:
        """The span's chunks, for as long as there is time."""
        chunks = chunking.read(self._source, self._collection, span, self._ledger, self._scan)
        while self._throttle.take_turn():
            self._throttle.charge(chunk := next(chunks))
            is_last = chunk.span.high == span.high
            yield chunk
            if is_last:
                return
