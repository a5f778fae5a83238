"""From the addresses of changed root rows to their documents, and the chunks that have or should have the entries."""

from collections import defaultdict

from airflow_rdb2mongo.jobs.sync.change_feed import ChangeFeed
from airflow_rdb2mongo.jobs.sync.changed_rows import (
    MAX_FOUND,
    VALUES_A_QUERY,
    ChangedRows,
    is_placed_by_address,
    select_roots,
)
from airflow_rdb2mongo.jobs.sync.chunk_locator import ChunkLocator
from airflow_rdb2mongo.jobs.sync.entry_cache import EntryCache
from airflow_rdb2mongo.jobs.sync.routes import address
from airflow_rdb2mongo.jobs.sync.selection import Target, Targets, look_up
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.sources.dialect import Bound
from airflow_rdb2mongo.sources.source import Source


class Finder:
    """For one round."""

    def __init__(
        self, source: Source, collection: Collection, feed: ChangeFeed, cache: EntryCache, places: ChunkLocator
    ) -> None:
        assert collection.root.id is not None
        self._source, self._collection, self._feed, self._cache, self._locator = source, collection, feed, cache, places
        self._root, self._id_columns = collection.root, collection.root.id.columns

    def of(self, changes: ChangedRows, addresses: set[Bound], current: set[Bound]) -> Targets:
        """`current` are those of the addresses at which a row was found."""
        targets = self._targets(addresses, current, changes.last_seen)
        if is_placed_by_address(self._root) and (namesakes := self._namesakes(targets, changes) - current):
            targets = self._targets(addresses | namesakes, current | namesakes, changes.last_seen)
        return targets

    def really_gone(self, unbuilt: Targets) -> Targets:
        """Not those whose rows have only moved on since the log named them. Their next events say where to."""
        if not is_placed_by_address(self._root):
            return unbuilt
        listed = [each for target in unbuilt.values() if target.home for each in target.addresses]
        there = {
            found
            for start in range(0, len(listed), VALUES_A_QUERY)
            for found in self._find(
                select_roots(self._feed.log.keys, self._root, listed[start : start + VALUES_A_QUERY])
            )
        }
        return {
            key: target
            for key, target in unbuilt.items()
            if not target.home or (target.is_found and not there.isdisjoint(target.addresses))
        }

    def _targets(self, addresses: set[Bound], current: set[Bound], last_seen: dict[Bound, Bound | None]) -> Targets:
        listed, targets, is_loaded = list(addresses), Targets(), self._cache.is_loaded
        ids = self._feed.ids(self._collection, listed).to_pylist() if listed else []
        # Those whose rows exist, as far as is known, each with its chunk if that is loaded.
        homes: dict[bytes, int | None] = {}
        for key, each, numbers in zip(ids, listed, self._locator.locate(listed), strict=True):
            target, loaded = targets.setdefault(key, Target()), list(filter(is_loaded, numbers))
            target.addresses.append(each)
            target.chunks += [number for number in loaded if number not in target.chunks]
            if each in current or (not target.is_found and last_seen.get(each[: len(self._id_columns)]) == each):
                homes[key], target.is_found = next(iter(loaded), None), each in current
        for key, home in homes.items():
            # A row that has moved into a chunk which is yet to be read keeps its document, in the chunk that it left.
            targets[key].home = home or next(iter(targets[key].chunks), None)
        return {key: target for key, target in targets.items() if target.chunks}

    def _namesakes(self, targets: Targets, changes: ChangedRows) -> set[Bound]:
        """The rows that have the `_id` of one that came or went, in the chunks that have an entry for it."""
        doubtful = {
            key: target
            for key, target in targets.items()
            if not target.is_found or not changes.entered.isdisjoint(target.addresses)
        }
        look_up(self._cache, doubtful)
        by_chunk: dict[int, set[Bound]] = defaultdict(set)
        for target in doubtful.values():
            for number in target.holders:
                by_chunk[number].add(target.addresses[0][: len(self._id_columns)])
        found: set[Bound] = set()
        for number, ids in by_chunk.items():
            within = self._source.sql.within(self._root, *self._locator.bounds(number))
            listed = list(ids)
            for start in range(0, len(listed), VALUES_A_QUERY):
                among = self._feed.log.keys.among(self._root, self._id_columns, listed[start : start + VALUES_A_QUERY])
                found.update(self._find(f"{within} AND {among}"))
        return found

    def _find(self, condition: str) -> list[Bound]:
        return self._feed.log.keys.find(self._root, address(self._root), condition, MAX_FOUND)
