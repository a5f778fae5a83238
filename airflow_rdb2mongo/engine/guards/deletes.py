"""The guard on deletes: a half-restored source must not empty the collection, or the arrays in its documents."""

from collections import Counter

from airflow_rdb2mongo.engine.guards.binding import show_source
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.format import DOCUMENTS, table_key
from airflow_rdb2mongo.ledger.states import CollectionState, Rows, RowTotals
from airflow_rdb2mongo.targets.base import Store

# Past both of these, for the documents or for any one embedded table, going on needs --allow-deletes.
FREE_ROWS, _FREE_SHARE = 100, 0.1
_CURE = "If the source is complete and they are meant to go, add --allow-deletes."


def _allowance(rows: int) -> int:
    return max(FREE_ROWS, int(_FREE_SHARE * rows))


def _doubt(collection: Collection, state: CollectionState) -> str | None:
    """Why not even one document may go unasked: a second source or mapping may be meant to load beside the first."""
    if state.redefined and state.earlier_source:
        earlier, second = f"They came from {show_source(state.earlier_source)}", "source"
    elif state.redefined and collection.keep_existing:
        earlier, second = "They were loaded before the mapping changed", "mapping"
    else:
        return None
    return (
        f"{earlier}, and --allow-deletes would delete them: add it only if they are meant to go. A second {second} "
        'needs a <collection> of another name, or with a part="..." of its own.'
    )


class DeleteGuard:
    """It measures what has been lost against the ledger's totals, which outlasts any one task, sync or failure."""

    def __init__(self, store: Store, collection: Collection, state: CollectionState, allow_deletes: bool) -> None:
        self._store, self._state, self._allow_deletes = store, state, allow_deletes
        self._tables = {table_key(node.table.name): node.table.name for node in collection.root.walk() if node.link}
        self._doubt = _doubt(collection, state)
        self._has_judged = False

    def admit(self, change: Rows, uncounted: list[str]) -> bool:
        """Whether documents may be written that change the rows by so many. If so, the totals has the change.

        For the tables in `uncounted`, the ledger does not say what some of the documents hold now.
        """
        falling = [key for key, rows in change.items() if rows < 0]
        least: Rows = {}
        if (falling or uncounted) and not self._allow_deletes:
            peak = self._store.ledger.totals().peak
            if not self._has_judged and any(peak.get(key, 0) > FREE_ROWS for key in uncounted):
                return False
            least = {key: peak[key] - _allowance(peak[key]) for key in falling if peak.get(key, 0) > FREE_ROWS}
        return not change or self._store.ledger.add_to_totals(change, least)

    def refusal(self, change: Rows, exact: bool) -> str | None:
        """Why these deletes and withheld writes may not be made, all of them together.

        The totals can be off after a crash. It is counted again before any refusal, and with `exact` in any case.
        """
        if self._allow_deletes:
            return None
        if exact or self._judge(change, self._store.ledger.totals()):
            totals = RowTotals(self._store.ledger.totals().peak, self._count(self._store.ledger.records()))
            self._store.ledger.save_totals(totals)
            if refusal := self._judge(change, totals):
                return refusal
        self._has_judged = True
        return None

    def would_refuse(self, change: Rows) -> bool:
        return bool(self._judge(change, self._store.ledger.totals()))

    def _judge(self, change: Rows, totals: RowTotals) -> str | None:
        # New documents do not make up for these: a source that was replaced by another has as many.
        going, now = -change.get(DOCUMENTS, 0), totals.now.get(DOCUMENTS, 0)
        total = max(totals.peak.get(DOCUMENTS, 0), now)
        if going > 0 and (self._doubt or total - now + going > _allowance(total)):
            done = f"{total - now:,} were deleted before that was known" if total > now else "None was deleted"
            cure = self._doubt or _CURE
            return f"{total - now + going:,} of its {total:,} documents no longer have a source row. {done}. {cure}"
        for key, table in self._tables.items():
            total, now = totals.peak.get(key, 0), totals.now.get(key, 0)
            if (lost := total - now - change.get(key, 0)) > _allowance(total):
                removed = total - now if change.get(key, 0) < 0 else 0
                done = f"{removed:,} were removed before that was known" if removed > 0 else "None was removed"
                return f'its documents would lose {lost:,} of their {total:,} rows of "{table}". {done}. {_CURE}'
        return None

    def note_growth(self) -> None:
        """Between two rounds of a sync, when no row is on its way from one document to another."""
        totals = self._store.ledger.totals()
        if (peak := self._peak(totals.peak, totals.now)) != totals.peak:
            self._store.ledger.save_totals(RowTotals(peak, totals.now))

    def note_growth_before_pass(self, totals: RowTotals) -> None:
        """The last pass may have ended early, and the totals can be off after a crash. So growth is counted again."""
        if any(rows > totals.peak.get(key, 0) for key, rows in totals.now.items()):
            self._store.ledger.save_totals(self.closing_totals(self._store.ledger.records(), accepted=False))

    def accept(self) -> None:
        """Further losses are measured from here."""
        now = self._store.ledger.totals().now
        self._store.ledger.save_totals(RowTotals(now, now))

    def closing_totals(self, records: list[ChunkRecord], accepted: bool) -> RowTotals:
        """At the end of a pass. Once its losses are `accepted`, the next ones are measured from here."""
        now = self._count(records)
        return RowTotals(now if accepted else self._peak(self._store.ledger.totals().peak, now), now)

    def _peak(self, peak: Rows, now: Rows) -> Rows:
        return {key: max(peak.get(key, 0), now.get(key, 0)) for key in (DOCUMENTS, *self._tables)}

    def _count(self, records: list[ChunkRecord]) -> Rows:
        rows = Counter[str]()
        for record in records:
            if record.patched:
                rows.update(self._store.entries(record, self._state).totals())
            else:
                rows.update({DOCUMENTS: record.documents + record.gone} | record.rows)
        return {key: rows[key] for key in (DOCUMENTS, *self._tables)}
