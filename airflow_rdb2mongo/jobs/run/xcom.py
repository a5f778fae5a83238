"""A chunk as XCom carries it. Airflow shows that to anyone, so of a row it holds the key at most."""

from collections.abc import Sequence
from typing import Any

from airflow_rdb2mongo.chunks.chunk import Span
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.report.text import printable
from airflow_rdb2mongo.results import plural
from airflow_rdb2mongo.sources.dialect import Bound

_BOUNDS = ["number", "scope", "low"]


class Items:
    """An item names its chunk's `number`, and that of the chunk at whose start it ends. The ledger has their bounds."""

    def __init__(self, session: Session, expected: Sequence[dict[str, Any]] = ()) -> None:
        self._session = session
        self._lows: dict[tuple[str, int], Bound | None] = {}
        self._numbers: dict[tuple[str, str, Bound | None], int] = {}
        for name in {item["collection"] for item in expected}:
            own = [item for item in expected if item["collection"] == name]
            self._read(name, [number for item in own for number in (item["number"], item["next"]) if number])

    def of(self, span: Span) -> dict[str, Any]:
        node = self._session.collection(span.collection).lineage(span.path)[-1]
        start = (span.collection, node.scope, span.high)
        if span.high is not None and start not in self._numbers:
            self._read(span.collection, None)
        keys = {*node.table.key, *(node.id.columns if node.id and not node.id.hashed else ())}
        are_keys = keys.issuperset((node.cut_on + node.ties_on)[: max(len(span.low or ()), len(span.high or ()))])
        item = {"collection": span.collection, "path": span.path, "number": span.number}
        item["next"] = None if span.high is None else self._numbers[start]
        return item | ({"low": _shown(span.low), "high": _shown(span.high)} if are_keys else {})

    def span(self, item: dict[str, Any]) -> Span:
        name, number, following = item["collection"], item["number"], item["next"]
        try:
            high = self._lows[name, following] if following else None
            return Span(name, item["path"], number, self._lows[name, number], high)
        except KeyError:
            raise RefusedError(f'Chunk {number} of "{name}" no longer exists. Start a new run.') from None

    def _read(self, name: str, numbers: list[int] | None) -> None:
        for record in self._session.store(self._session.collection(name)).ledger.records(_BOUNDS, numbers):
            low = self._lows[name, record.number] = None if record.low is None else tuple(record.low)
            self._numbers[name, record.scope, low] = record.number


def _shown(bound: Bound | None) -> list[str | None] | None:
    if bound is None:
        return None
    return [None if part is None else printable(part.decode(errors="backslashreplace")) for part in bound]


def label(number: int, items: list[dict[str, Any]]) -> str:
    """A batch's, for Airflow's UI, which takes 250 characters. The number keeps the batches in order there."""

    def shown(offsets: list[str | None] | None, otherwise: str) -> str:
        return ", ".join("NULL" if part is None else part for part in offsets)[:40] if offsets else otherwise

    items = [item for item in items if item["path"] == item["collection"]] or items
    paths = list(dict.fromkeys(item["path"] for item in items))
    if len(paths) != 1:
        text = ", ".join(paths[:2]) + (f" and {len(paths) - 2} more" if len(paths) > 2 else "")
    elif "low" in items[0] and "low" in items[-1]:
        text = f"{paths[0]} [{shown(items[0]['low'], 'first')} .. {shown(items[-1]['high'], 'last')})"
    else:
        text = f"{paths[0]}, {plural(len(items), 'chunk')}"
    return printable(f"{number:03d} {text or 'nothing to do'}")[:250]
