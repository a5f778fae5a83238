"""Audit rows: the rows that were set aside, and the originals of values that a rule changed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import pyarrow as pa

SET_ASIDE = "set aside"
# In place of a chunk's number, for a row that sync set aside. It stays until its own chunk has been read again.
FROM_SYNC = 0


def fewest_listed(set_aside: Mapping[str, int], nodes: Sequence[dict[str, Any]]) -> int:
    """For so many set-aside rows, by path. The account counts a group's rows, and the list has the group once."""
    grouped = {node["path"] for node in nodes if node.get("grouped")}
    return sum(min(rows, 1) if path in grouped else rows for path, rows in set_aside.items())


class AuditRows(Protocol):
    """Those of one collection. A row's id comes from its key, so keeping it again replaces it."""

    def keep(self, pass_number: int, ids: pa.Array, heads: pa.Array, bodies: pa.Array) -> None:
        """`heads` and `bodies` are BSON elements; a body may be of any size."""

    def has_set_aside(self) -> bool: ...

    def reasons(self, pass_number: int, path: str, besides: Sequence[int]) -> dict[str, int]:
        """How many rows of one table node this pass has set aside, by reason, outside some chunks."""

    def drop_of(self, chunk: int) -> None: ...

    def drop_before(self, pass_number: int) -> None: ...

    def drop_from_sync(self) -> None: ...

    def shared(self, kinds: Sequence[str]) -> Iterator[dict[str, str]]:
        """Those that no one chunk owns: the `_id`, `path`, `kind` and `reason` of each, and any `field`."""

    def drop(self, ids: Sequence[str] | None = None) -> None: ...

    def causes(self) -> dict[tuple[str, str], int]:
        """How many rows are set aside, by table node and the reason."""

    def read(self, kinds: Sequence[str], limit: int = 0, **having: str) -> Iterator[dict[str, Any]]: ...
