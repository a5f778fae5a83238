"""`max-rejects`: stop before a wrong rule empties the collection."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.model import Collection, Use
from airflow_rdb2mongo.mapping.model import MaxRejects
from airflow_rdb2mongo.migration.session import Session
from airflow_rdb2mongo.phases import clean, nest
from airflow_rdb2mongo.phases.chunk import Chunk
from airflow_rdb2mongo.phases.load import keep_rows
from airflow_rdb2mongo.report.model import Account
from airflow_rdb2mongo.target.ledger import Head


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


class RejectWatch:
    """Sees each chunk before it is loaded, and stops the run as soon as the limit is certain to be passed."""

    def __init__(self, session: Session, collection: Collection, head: Head) -> None:
        self._session, self._collection, self._head = session, collection, head
        self._store = session.store(collection)
        self._totals: dict[str, Counter[str]] = defaultdict(Counter)
        self._by_chunk: dict[int, list[Any]] | None = None

    def admit(self, chunk: Chunk) -> None:
        if nest.problems(chunk):  # A document that is too large fails the run anyway, after the rest is migrated.
            return
        counts = _set_aside(clean.counts(chunk))
        # Other chunks may hold the same looked-up rows, so only this chunk's are certain.
        lookups = _set_aside((path, label, len(rows)) for (path, label), rows in clean.marks(chunk).items())
        if counts:
            self._tally(chunk.span.number, counts)
        for use in chunk.top.walk() if counts or lookups else ():
            reasons = dict(+self._totals[use.path])
            if use.link and use.link.lookup:
                reasons = {reason: count for path, reason, count in lookups if path == use.path}

            def table_has(rows: int, use: Use = use) -> bool:
                return use.table.estimated_rows > 2 * rows + 1000 or self._session.source.has_rows(use, rows)

            if _is_passed(self._collection.max_rejects, sum(reasons.values()), table_has):
                keep_rows(chunk, self._store, self._head)
                raise DataError(
                    _message(self._collection.max_rejects, use.table.name, reasons) + " `rdb2mongo rejects` lists them."
                )

    def _tally(self, number: int, counts: list[tuple[str, str, int]]) -> None:
        if self._by_chunk is None:
            self._by_chunk = {}
            for record in self._store.ledger.records():
                if record.is_done(self._head.pass_number, verifying=False) and not record.problem_count:
                    self._tally(record.number, _set_aside(record.counts))
        for sign, items in ((-1, self._by_chunk.get(number, [])), (1, counts)):
            for path, reason, count in items:
                self._totals[path][reason] += sign * count
        self._by_chunk[number] = counts


def _set_aside(counts: Iterable[Iterable[Any]]) -> list[tuple[str, str, int]]:
    prefix = f"{clean.SET_ASIDE}: "
    return [(path, label.removeprefix(prefix), count) for path, label, count in counts if label.startswith(prefix)]
