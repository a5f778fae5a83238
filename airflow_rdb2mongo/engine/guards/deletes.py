"""The guard on deletes: a half-restored source must not empty the collection, or the arrays in its documents."""

from collections import Counter

from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.engine.guards.binding import show_source
from airflow_rdb2mongo.ledger.format import DOCUMENTS, table_key
from airflow_rdb2mongo.targets.mongo.ledger.collection import ChunkRecord, Head, Rows, Tally
from airflow_rdb2mongo.targets.mongo.store import Store

# Past both of these, for the documents or for any one embedded table, going on needs --allow-deletes.
FREE_ROWS, _FREE_SHARE = 100, 0.1
_CURE = "If the source is complete and they are meant to go, add --allow-deletes."


def _allowance(rows: int) -> int:
    return max(FREE_ROWS, int(_FREE_SHARE * rows))


def _doubt(collection: Collection, head: Head) -> str | None:
    """Why not even one document may go unasked: a second source or mapping may be meant to load beside the first."""
    if head.redefined and head.earlier_source:
        earlier, second = f"They came from {show_source(head.earlier_source)}", "source"
    elif head.redefined and collection.keep_existing:
        earlier, second = "They were loaded before the mapping changed", "mapping"
    else:
        return None
    return (
        f"{earlier}, and --allow-deletes would delete them: add it only if they are meant to go. A second {second} "
        "needs a <collection> of another name."
    )


class DeleteGuard:
    """It measures what has been lost against the ledger's tally, which outlasts any one task, sync or failure."""

    def __init__(self, store: Store, collection: Collection, head: Head, allow_deletes: bool) -> None:
        self._store, self._head, self._allow_deletes = store, head, allow_deletes
        self._tables = {table_key(use.table.name): use.table.name for use in collection.root.walk() if use.link}
        self._doubt = _doubt(collection, head)
        self._has_judged = False

    def admit(self, change: Rows, uncounted: list[str]) -> bool:
        """Whether documents may be written that change the rows by so many. If so, the tally has the change.

        For the tables in `uncounted`, the ledger does not say what some of the documents hold now.
        """
        falling = [key for key, rows in change.items() if rows < 0]
        least: Rows = {}
        if (falling or uncounted) and not self._allow_deletes:
            peak = self._store.ledger.tally().peak
            if not self._has_judged and any(peak.get(key, 0) > FREE_ROWS for key in uncounted):
                return False
            least = {key: peak[key] - _allowance(peak[key]) for key in falling if peak.get(key, 0) > FREE_ROWS}
        return not change or self._store.ledger.add_to_tally(change, least)

    def refusal(self, change: Rows, exact: bool) -> str | None:
        """Why these deletes and withheld writes may not be made, all of them together.

        The tally can be off after a crash. It is counted again before any refusal, and with `exact` in any case.
        """
        if self._allow_deletes:
            return None
        if exact or self._judge(change, self._store.ledger.tally()):
            tally = Tally(self._store.ledger.tally().peak, self._count(self._store.ledger.records()))
            self._store.ledger.save_tally(tally)
            if refusal := self._judge(change, tally):
                return refusal
        self._has_judged = True
        return None

    def _judge(self, change: Rows, tally: Tally) -> str | None:
        # New documents do not make up for these: a source that was replaced by another has as many.
        going, now = -change.get(DOCUMENTS, 0), tally.now.get(DOCUMENTS, 0)
        total = max(tally.peak.get(DOCUMENTS, 0), now)
        if going > 0 and (self._doubt or total - now + going > _allowance(total)):
            done = f"{total - now:,} were deleted before that was known" if total > now else "None was deleted"
            cure = self._doubt or _CURE
            return f"{total - now + going:,} of its {total:,} documents no longer have a source row. {done}. {cure}"
        for key, table in self._tables.items():
            total, now = tally.peak.get(key, 0), tally.now.get(key, 0)
            if (lost := total - now - change.get(key, 0)) > _allowance(total):
                removed = total - now if change.get(key, 0) < 0 else 0
                done = f"{removed:,} were removed before that was known" if removed > 0 else "None was removed"
                return f'its documents would lose {lost:,} of their {total:,} rows of "{table}". {done}. {_CURE}'
        return None

    def note_growth(self) -> None:
        """Between two rounds of a sync, when no row is on its way from one document to another."""
        tally = self._store.ledger.tally()
        if (peak := self._peak(tally.peak, tally.now)) != tally.peak:
            self._store.ledger.save_tally(Tally(peak, tally.now))

    def note_growth_before_pass(self) -> None:
        """The last pass may have ended early, and the tally can be off after a crash. So growth is counted again."""
        tally = self._store.ledger.tally()
        if any(rows > tally.peak.get(key, 0) for key, rows in tally.now.items()):
            self._store.ledger.save_tally(self.closing_tally(self._store.ledger.records(), accepted=False))

    def accept(self) -> None:
        """Further losses are measured from here."""
        now = self._store.ledger.tally().now
        self._store.ledger.save_tally(Tally(now, now))

    def closing_tally(self, records: list[ChunkRecord], accepted: bool) -> Tally:
        """At the end of a pass. Once its losses are `accepted`, the next ones are measured from here."""
        now = self._count(records)
        return Tally(now if accepted else self._peak(self._store.ledger.tally().peak, now), now)

    def _peak(self, peak: Rows, now: Rows) -> Rows:
        return {key: max(peak.get(key, 0), now.get(key, 0)) for key in (DOCUMENTS, *self._tables)}

    def _count(self, records: list[ChunkRecord]) -> Rows:
        rows = Counter[str]()
        for record in records:
            if record.patched:
                rows.update(self._store.entries(record, self._head).totals())
            else:
                rows.update({DOCUMENTS: record.documents + record.gone} | record.rows)
        return {key: rows[key] for key in (DOCUMENTS, *self._tables)}
