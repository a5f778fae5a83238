"""The source's log, as the collections of one session see it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from airflow_rdb2mongo.chunks.identity import make_ids
from airflow_rdb2mongo.jobs.sync.changed_rows import ChangedRows
from airflow_rdb2mongo.jobs.sync.routes import Route, wanted_columns
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.sources.changes import Cascade, Gap, NoLogError, Position
from airflow_rdb2mongo.sources.dialect import Bound
from airflow_rdb2mongo.sources.mysql.log import Log
from airflow_rdb2mongo.sources.source import Source

if TYPE_CHECKING:
    from airflow_rdb2mongo.sources.mysql.binlog import Binlog

# This bounds memory, however large a transaction is.
CHANGES_A_ROUND = 100_000


class ChangeFeed:
    """`routes` has the collections that can be followed, and `unfollowed` says of each other one why not."""

    def __init__(self, source: Source, collections: Sequence[Collection]) -> None:
        self.routes: dict[str, Route] = {}
        self.unfollowed: dict[str, str] = {}
        self._log: Log | None = None
        self._cascades: dict[str, list[Cascade]] = {}
        for collection in collections:
            try:
                self._log = self._log or source.log()
                self.routes[collection.name] = Route(collection, self._log, self._cascades)
            except NoLogError as error:
                self.unfollowed[collection.name] = str(error)

    @property
    def log(self) -> Log:
        assert self._log is not None
        return self._log

    @cached_property
    def _reader(self) -> "Binlog":
        return self.log.reader(wanted_columns(list(self.routes.values()), self.log))

    def close(self) -> None:
        if "_reader" in vars(self):
            self._reader.close()

    def rounds(
        self, names: Iterable[str], start: Position, end: Position, size: int | None = None
    ) -> Iterator[tuple[dict[str, ChangedRows], Position]]:
        """What changed, so many rows at a time. Each round has the place from which to go on once it is applied."""
        routes = {name: self.routes[name] for name in names}
        watching: dict[str, list[str]] = defaultdict(list)
        for name, route in routes.items():
            for table in route.wanted:
                watching[table].append(name)
        changes, count = {name: ChangedRows(route) for name, route in routes.items()}, 0
        for event in self._reader.read(start, end):
            if isinstance(event, Gap):
                for each in changes.values():
                    each.note_gap(event)
                continue
            for name in watching[event.table]:
                changes[name].add(event)
            if (count := count + 1) == (size or CHANGES_A_ROUND):
                yield changes, self._reader.reached
                changes, count = {name: ChangedRows(route) for name, route in routes.items()}, 0
        yield changes, self._reader.reached

    def ids(self, collection: Collection, addresses: Sequence[Bound]) -> pa.Array:
        """The `_id` that each root row's document has, or had."""
        rule = collection.root.id
        assert rule is not None
        raw = [self.log.keys.raw(column, [each[at] for each in addresses]) for at, column in enumerate(rule.columns)]
        return make_ids(rule, raw, collection.zone, None).tagged()


def sync_warnings(source: Source, collections: list[Collection]) -> list[str]:
    """For `check`. It reads the first event of the log, and so is refused where a sync would be."""
    with closing(ChangeFeed(source, collections)) as feed:
        found = [f'Each sync will compare all of "{name}", because {why}.' for name, why in feed.unfollowed.items()]
        if feed.routes:
            end = feed.log.end()
            list(feed.rounds((), replace(end, offset=4), replace(end, offset=5)))
            found += [
                f"Without {each} on the source, sync may have to compare whole collections."
                for each in feed.log.unfit_settings()
            ]
            found += [f"Sync may miss changes, because {doubt.removesuffix(';')}." for doubt in feed.log.doubts()]
    return found
