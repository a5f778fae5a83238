"""Decide where each table's rows go: into a collection of their own, or inside their parent's documents."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from airflow_rdb2mongo.columns.schema import Kind, Table
from airflow_rdb2mongo.jobs.init.embed_candidates import CandidateFinder, EmbedCandidate
from airflow_rdb2mongo.jobs.init.families import Family
from airflow_rdb2mongo.jobs.init.profiler import FanOutSample, Profiler, starts_an_index
from airflow_rdb2mongo.jobs.init.relations import Relation
from airflow_rdb2mongo.sources.table_names import without_only

# A quarter of MongoDB's limit, which leaves room to grow.
_DOCUMENT_BYTES = 4 << 20
_ROW_BYTES = 16 << 10
_DEPTH = 3
# The most rows for one parent: `_MANY` for a link table or an expected part that was read whole, else `_FEW`.
_MANY, _FEW = 1_000, 200
# A history may still grow, so it must be far from either limit.
_HISTORY_ROWS = 50
_SAMPLED_BYTES = 256 << 10
_ORPHAN_SHARE = 0.01
_UNINDEXED_ROWS = 50_000
# However a link table is skewed, one parent cannot have more links than the far side has rows.
_FAR_SIDE_ROWS = 20_000
_LOOKUP_ROWS, _LOOKUP_BYTES, _LOOKUP_COLUMNS = 300, 512, 6
# How many rows may share an address, on average, for it to count as their own.
_SHARERS = 1.25


@dataclass(frozen=True)
class Embedding:
    candidate: EmbedCandidate
    sample: FanOutSample

    @property
    def may_have_orphans(self) -> bool:
        """Even a declared key may have been violated while checks were off."""
        return not (self.candidate.relation.is_guaranteed and self.sample.is_whole and not self.sample.seen.dangling)


@dataclass
class Placement:
    """Where one table goes. Without an `embedding` it is a collection, and `why_collection` says why."""

    table: Table
    relations: list[Relation]
    referrers: list[Relation]
    embedding: Embedding | None = None
    why_collection: str = ""
    parts: list["Placement"] = field(default_factory=list)
    lookups: list[Relation] = field(default_factory=list)
    # The most that its `parts`, the tables embedded in it, add to one of its rows.
    embedded_bytes: int = 0
    # The tables like it, if they all go to the same place.
    family: Family | None = None
    why_no_part: str = ""

    @property
    def name(self) -> str:
        return self.family.name if self.family else without_only(self.table.name)

    @property
    def tables(self) -> list[Table]:
        return list(self.family.tables.values()) if self.family else [self.table]

    @property
    def number(self) -> str | None:
        return self.family.number(self.table) if self.family else None

    @property
    def references(self) -> list[Relation]:
        return [each for each in self.relations if not (self.embedding and each is self.embedding.candidate.relation)]

    @property
    def depth(self) -> int:
        return max((part.depth + 1 for part in self.parts), default=0)

    def walk(self) -> Iterator["Placement"]:
        yield self
        for part in self.parts:
            yield from part.walk()


def unplaced(
    tables: Mapping[str, Table], relations: Mapping[str, list[Relation]], families: list[Family]
) -> dict[str, Placement]:
    referrers = defaultdict(list)
    for relation in (relation for own in relations.values() for relation in own):
        if relation.child is not relation.parent:
            referrers[relation.parent.name].append(relation)
    placements = {name: Placement(table, relations[name], referrers[name]) for name, table in tables.items()}
    for family in families:
        for table in family.tables.values():
            if family.lead is None:
                placements[table.name].why_no_part = f"{family.pattern(None)} would match other tables too"
            else:
                placements[table.name].family = family
    _break_up_families(placements)
    return placements


def _break_up_families(placements: dict[str, Placement]) -> None:
    """Those that one element cannot stand for. Breaking one up may rule out another that refers to it."""

    def objection(placement: Placement) -> str | None:
        # The number is in a family's `_id`, so a row that refers to one of its tables needs that number too.
        if any(placements[each.child.name].number != placement.number for each in placement.referrers):
            return f"references to {placement.table.name} would not say which part they mean"
        relations = [each for table in placement.tables for each in placements[table.name].relations]
        parents = {(each.columns, placements[each.parent.name].family or each.parent.name) for each in relations}
        return "they refer to different tables" if len(parents) > len({each.columns for each in relations}) else None

    def objections() -> Iterator[tuple[Placement, str]]:
        return ((each, why) for each in placements.values() if each.family and (why := objection(each)))

    while found := next(objections(), None):
        placement, why = found
        for table in placement.tables:
            placements[table.name].family, placements[table.name].why_no_part = None, why


@dataclass(frozen=True)
class Placer:
    placements: dict[str, Placement]
    finder: CandidateFinder
    profiler: Profiler

    def place_all(self) -> None:
        for placement in self._children_first():
            self._place(placement)
        for placement in self.placements.values():
            if placement.family and placement.embedding and not self._is_embedded_alike(placement):
                self._take_out(placement.tables)
        for placement in self.placements.values():
            placement.parts.sort(key=lambda part: part.table.name)
            if not placement.embedding:
                placement.lookups = [
                    each for each in placement.relations if self._is_worth_copying(each) or self._is_own_address(each)
                ]

    def _is_embedded_alike(self, placement: Placement) -> bool:
        """One `<embed>` stands for the whole family, so each of the parent's tables must hold one in the same way."""

        def way(table: Table) -> object:
            embedding = self.placements[table.name].embedding
            join = embedding and embedding.candidate.relation
            return join and (self.placements[join.parent.name].family, join.columns, join.parent_columns)

        assert placement.embedding is not None
        parent = self.placements[placement.embedding.candidate.relation.parent.name]
        return len(parent.tables) == len(placement.tables) and len(set(map(way, placement.tables))) == 1

    def _take_out(self, tables: list[Table]) -> None:
        for placement in (self.placements[table.name] for table in tables):
            if placement.embedding:
                parent = self.placements[placement.embedding.candidate.relation.parent.name]
                parent.parts = [part for part in parent.parts if part is not placement]
                placement.embedding = None
                placement.why_collection = "not every table like it can be embedded in the same way"

    def _children_first(self) -> Iterator[Placement]:
        waiting = dict(self.placements)
        while waiting:
            ready = [p for p in waiting.values() if not any(each.child.name in waiting for each in p.referrers)]
            # A cycle is broken at the table that is most like a part: the one that the fewest refer to.
            for placement in ready or [min(waiting.values(), key=lambda placement: len(placement.referrers))]:
                yield waiting.pop(placement.table.name)

    def _place(self, placement: Placement) -> None:
        candidates = self.finder.candidates(placement.table, placement.relations, bool(placement.referrers))
        if isinstance(candidates, str):
            placement.why_collection = candidates
            return
        objections = []
        for candidate in candidates:
            parent = self.placements[candidate.relation.parent.name]
            if not (objection := self._objection_from_structure(placement, candidate)):
                sample = self.profiler.fan_out(candidate.relation)
                added = sample.seen.most_bytes + sample.seen.most_rows * placement.embedded_bytes
                if not (objection := self._objection_from_data(candidate, sample, parent.embedded_bytes + added)):
                    placement.embedding = Embedding(candidate, sample)
                    parent.parts.append(placement)
                    parent.embedded_bytes += added
                    return
                objection += f" ({sample})"
            objections.append(f"not inside {parent.table.name}, as {objection}")
        placement.why_collection = "; ".join(objections)

    def _objection_from_structure(self, placement: Placement, candidate: EmbedCandidate) -> str | None:
        parent = self.placements[candidate.relation.parent.name]
        inside = {part.table.name for part in placement.walk()}
        sharers = sorted({relation.child.name for relation in placement.referrers} - inside)
        size = self.profiler.size(placement.table)
        if placement.number != parent.number:
            return "the two are not split into tables alike"
        # A customer may point back at one of its own addresses, as the default.
        if sharers == [parent.table.name] and self.finder.is_address(placement.table):
            sharers = []
        if sharers and not candidate.is_order_line:
            return f"it is shared with {', '.join(sharers[:3])}{' and others' if len(sharers) > 3 else ''}"
        if not candidate.relation.is_joinable:
            return "that join is in doubt"
        # A parent that is placed already is in a cycle, and its own parent was sized without this table.
        if parent.table.name in inside or parent.embedding or placement.depth >= _DEPTH:
            return "it would nest too deep"
        if size.mean_bytes > _ROW_BYTES:
            return "its rows are large"
        return None

    def _objection_from_data(self, candidate: EmbedCandidate, sample: FanOutSample, embedded_bytes: int) -> str | None:
        relation, seen = candidate.relation, sample.seen
        if not (seen.rows or candidate.expects_few or candidate.far_side):
            return "no data shows that a parent has few"
        if seen.nulls + seen.dangling > _ORPHAN_SHARE * seen.rows:
            return f"{seen.nulls + seen.dangling:,} of its rows have no parent"
        if seen.most_rows > (_MANY if sample.is_whole and (candidate.expects_few or candidate.far_side) else _FEW):
            return "one parent has too many"
        if candidate.is_history and seen.most_rows > _HISTORY_ROWS:
            return "one parent has a long history"
        if self.profiler.size(relation.parent).most_bytes + embedded_bytes > _DOCUMENT_BYTES:
            return "a document would be too large"
        if not starts_an_index(relation) and (seen.rows > _UNINDEXED_ROWS or not sample.is_whole):
            return "no index serves the join"
        if not (sample.is_whole or self._sample_is_enough(candidate, sample)):
            return "a sample cannot show that every parent has few"
        return None

    def _sample_is_enough(self, candidate: EmbedCandidate, sample: FanOutSample) -> bool:
        child = candidate.relation.child
        has_files = any(column.is_long and column.kind is Kind.BINARY for column in child.columns)
        if sample.may_miss_parents or has_files or sample.seen.most_bytes > _SAMPLED_BYTES:
            return False
        return candidate.expects_few or bool(
            candidate.far_side and self.profiler.size(candidate.far_side.parent).rows <= _FAR_SIDE_ROWS
        )

    def _is_own_address(self, relation: Relation) -> bool:
        """The row points at an address that hardly any other row of its table has."""
        address = self.placements[relation.parent.name]
        if address.embedding or address.parts or address.family or not self.finder.is_address(address.table):
            return False
        if not relation.is_joinable or any(self.finder.is_address(each.parent) for each in address.relations):
            return False
        if self.profiler.changes_unlogged(address.table):
            return False
        seen = self.profiler.first_fan_out(relation)
        is_small = self.profiler.size(address.table).most_bytes <= _ROW_BYTES
        return is_small and 0 < seen.rows - seen.nulls - seen.zeros <= _SHARERS * seen.values

    def _is_worth_copying(self, relation: Relation) -> bool:
        lookup = self.placements[relation.parent.name]
        if lookup.family:
            return False
        if lookup.relations or lookup.parts or not (relation.is_joinable and self.finder.is_lookup(lookup.table)):
            return False
        size = self.profiler.size(lookup.table)
        return (
            size.is_exact
            and 0 < size.rows <= min(_LOOKUP_ROWS, self.profiler.size(relation.child).rows // 2)
            and size.most_bytes <= _LOOKUP_BYTES
            and len(lookup.table.columns) <= _LOOKUP_COLUMNS
            and not relation.is_one_to_one
        )
