"""`max-rejects`: stop before a wrong rule empties the collection."""

import math
import threading
from collections import Counter
from collections.abc import Callable

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.errors import GuardError
from airflow_rdb2mongo.layout.model import Collection, TableNode
from airflow_rdb2mongo.ledger.audit import FROM_SYNC
from airflow_rdb2mongo.ledger.states import CollectionState
from airflow_rdb2mongo.mapping.model import MaxRejects
from airflow_rdb2mongo.phases import clean, nest
from airflow_rdb2mongo.results import Account
from airflow_rdb2mongo.sources.source import Source
from airflow_rdb2mongo.targets.base import Store


def _is_passed(limit: MaxRejects, rejects: int, table_has: Callable[[int], bool]) -> bool:
    if not rejects or limit.share >= 1:  # A table in use may have shrunk since the rows were read.
        return False
    if limit.whole_table and rejects <= limit.rows:
        return not table_has(rejects + 1)
    return rejects > limit.rows and not (limit.share and table_has(math.ceil(rejects / limit.share)))


def _message(limit: MaxRejects, table: str, reasons: dict[str, int]) -> str:
    reason, count = Counter(reasons).most_common(1)[0]
    return (
        f'Too many rows of "{table}" were set aside: {sum(reasons.values()):,}, where max-rejects allows {limit.text}. '
        f"The commonest reason ({count:,}) is: {reason}. Mend the rule or the source, or raise max-rejects on the "
        "<collection>."
    )


def too_many(collection: Collection, accounts: list[Account]) -> list[str]:
    """The last word, once every row is counted."""
    return [
        _message(collection.max_rejects, account.table, account.reasons)
        for account in accounts
        if _is_passed(collection.max_rejects, account.set_aside, account.source_rows.__ge__)
    ]


class RejectGuard:
    """Counts the set-aside rows in the ledger, so that those of every task and every sync add up."""

    def __init__(self, source: Source, store: Store, collection: Collection, state: CollectionState) -> None:
        self._source, self._store, self._limit, self._state = source, store, collection.max_rejects, state
        # By path, a number that its set-aside rows do not exceed. It spares most chunks the counting.
        self._at_most: dict[str, int] = {}
        # The chunks whose rows were kept just now. Other threads may not have recorded them as loaded yet.
        self._checked: set[int] = set()
        self._lock = threading.Lock()

    def check(self, chunk: Chunk) -> None:
        """Once the chunk's set-aside rows are in the ledger, and before its documents are written."""
        # A document that is too large fails the run anyway, after the rest is migrated.
        if self._limit.share >= 1 or nest.problems(chunk):
            return
        shared = [(path, label, len(rows)) for (path, label), rows in chunk.cleaned.shared_ids.items()]
        added = Counter[str]()
        for path, label, count in [*clean.counts(chunk), *shared]:
            if label.startswith(f"{clean.SET_ASIDE}: "):
                added[path] += count
        with self._lock:
            self._checked.add(chunk.span.number)
            self._count(chunk, added)

    def _count(self, chunk: Chunk, added: Counter[str]) -> None:
        for node in (node for node in chunk.top.walk() if added[node.path]):
            if node.path in self._at_most and not self._is_passed(node, self._at_most[node.path] + added[node.path]):
                self._at_most[node.path] += added[node.path]
                continue
            reasons = self._reasons(node, [])
            self._at_most[node.path] = sum(reasons.values())
            if self._is_passed(node, sum(reasons.values())):
                reasons = self._reasons(node, self._uncertain_chunks(chunk.span.number))
                if self._is_passed(node, sum(reasons.values())):
                    said = _message(self._limit, node.table.name, reasons)
                    raise GuardError(f"{said} `rdb2mongo rejects` lists them.")

    def _reasons(self, node: TableNode, besides: list[int]) -> dict[str, int]:
        found = self._store.audit_rows.reasons(self._state.pass_number, node.path, besides)
        # Another parent may yet take a shared row into a document.
        return {reason: rows for reason, rows in found.items() if not (node.shared and reason.startswith("its parent"))}

    def _uncertain_chunks(self, current: int) -> list[int]:
        """Those whose rows are about to be read again, or lie under a document that is too large."""
        records = self._store.ledger.records(["number", "scope", "pass_number", "state", "problems"])
        numbers = {
            record.number
            for record in records
            if not (record.number in self._checked or record.is_done(self._state.pass_number, verifying=False))
            or any(problem["kind"] == "too large" for problem in record.problems)
        }
        return sorted((numbers | {FROM_SYNC}) - {current})

    def _is_passed(self, node: TableNode, rejects: int) -> bool:
        def table_has(rows: int) -> bool:
            if node.table.estimated_rows > 2 * rows + 1000:
                return True
            with self._source.borrowed() as source:
                return source.has_rows(node, rows)

        return _is_passed(self._limit, rejects, table_has)
