"""How the engine tells a caller where it is."""

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.layout.model import Collection


class Progress:
    """Tells nobody. The command line overrides it to draw a bar."""

    def begin(self, collections: list[Collection]) -> None:
        pass

    def advance(self, rows: int, doing: str) -> None:
        pass

    def say(self, message: str) -> None:
        pass

    def did(self, chunk: Chunk) -> None:
        rows = chunk.covered(chunk.top)
        self.advance(
            0 if chunk.is_orphan_scan else rows,
            f"accounting for {chunk.span.path}" if chunk.is_orphan_scan else chunk.span.path,
        )
