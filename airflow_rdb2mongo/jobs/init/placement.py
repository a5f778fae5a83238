"""Where each table's rows go: into a collection of their own, or inside their parent's documents."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from airflow_rdb2mongo.columns.schema import Kind, Table
from airflow_rdb2mongo.jobs.init.embed_candidates import EmbedCandidate, EmbedCandidates
from airflow_rdb2mongo.jobs.init.facts import Facts, Spread, starts_an_index
from airflow_rdb2mongo.jobs.init.relations import Relation

# A quarter of MongoDB's limit, which leaves room to grow.
_DOCUMENT_BYTES = 4 << 20
_ROW_BYTES = 16 << 10
_DEPTH = 3
# For a natural part or a link table that was read whole; and for any other.
_MANY, _FEW = 1_000, 200
_SAMPLED_BYTES = 256 << 10
_STRAY_SHARE = 0.01
_UNINDEXED_ROWS = 50_000
# However a link table is skewed, one parent cannot have more links than the far side has rows.
_FAR_SIDE_ROWS = 20_000
_LOOKUP_ROWS, _LOOKUP_BYTES, _LOOKUP_COLUMNS = 300, 512, 6


@dataclass(frozen=True)
class Embedding:
    candidate: EmbedCandidate
    spread: Spread

    @property
    def may_stray(self) -> bool:
        """Even a declared key may have been violated while checks were off."""
        return not (self.candidate.relation.is_guaranteed and self.spread.is_whole and not self.spread.seen.dangling)


@dataclass
class Place:
    """`why_apart` says why a table without an `embedding` is a collection. `load` is the most bytes that parts add."""

    table: Table
    relations: list[Relation]
    referrers: list[Relation]
    embedding: Embedding | None = None
    why_apart: str = ""
    parts: list["Place"] = field(default_factory=list)
    lookups: list[Relation] = field(default_factory=list)
    load: int = 0

    @property
    def references(self) -> list[Relation]:
        return [each for each in self.relations if not (self.embedding and each is self.embedding.candidate.relation)]

    @property
    def depth(self) -> int:
        return max((part.depth + 1 for part in self.parts), default=0)

    def walk(self) -> Iterator["Place"]:
        yield self
        for part in self.parts:
            yield from part.walk()


def unplaced(tables: Mapping[str, Table], relations: Mapping[str, list[Relation]]) -> dict[str, Place]:
    referrers = defaultdict(list)
    for relation in (relation for own in relations.values() for relation in own):
        if relation.child is not relation.parent:
            referrers[relation.parent.name].append(relation)
    return {name: Place(table, relations[name], referrers[name]) for name, table in tables.items()}


@dataclass(frozen=True)
class Placer:
    places: dict[str, Place]
    candidates: EmbedCandidates
    facts: Facts

    def place_all(self) -> None:
        for place in self._children_first():
            self._place(place)
        for place in self.places.values():
            place.parts.sort(key=lambda part: part.table.name)
            if not place.embedding:
                place.lookups = [relation for relation in place.relations if self._is_worth_copying(relation)]

    def _children_first(self) -> Iterator[Place]:
        waiting = dict(self.places)
        while waiting:
            ready = [p for p in waiting.values() if not any(each.child.name in waiting for each in p.referrers)]
            # A cycle is broken at the table that is most like a part: the one that the fewest refer to.
            for place in ready or [min(waiting.values(), key=lambda place: len(place.referrers))]:
                yield waiting.pop(place.table.name)

    def _place(self, place: Place) -> None:
        candidates = self.candidates.of(place.table, place.relations, bool(place.referrers))
        if isinstance(candidates, str):
            place.why_apart = candidates
            return
        objections = []
        for candidate in candidates:
            owner = self.places[candidate.relation.parent.name]
            if not (objection := self._by_structure(place, candidate, owner)):
                spread = self.facts.spread(candidate.relation)
                load = spread.seen.most_bytes + spread.seen.most_rows * place.load
                if not (objection := self._by_data(candidate, spread, owner.load + load)):
                    place.embedding = Embedding(candidate, spread)
                    owner.parts.append(place)
                    owner.load += load
                    return
                objection += f" ({spread})"
            objections.append(f"not inside {owner.table.name}, as {objection}")
        place.why_apart = "; ".join(objections)

    def _by_structure(self, place: Place, candidate: EmbedCandidate, owner: Place) -> str | None:
        inside = {part.table.name for part in place.walk()}
        sharers = sorted({relation.child.name for relation in place.referrers} - inside)
        size = self.facts.size(place.table)
        if sharers and not candidate.is_line:
            return f"it is shared with {', '.join(sharers[:3])}" + " and others" * (len(sharers) > 3)
        if not candidate.relation.is_joinable:
            return "that join is in doubt"
        # An owner that is placed already is in a cycle, and its own parent was sized without this table.
        if owner.table.name in inside or owner.embedding or place.depth >= _DEPTH:
            return "it would nest too deep"
        if size.mean_bytes > _ROW_BYTES:
            return "its rows are large"
        return None

    def _by_data(self, candidate: EmbedCandidate, spread: Spread, load: int) -> str | None:
        relation, seen = candidate.relation, spread.seen
        if not (seen.rows or candidate.is_natural or candidate.other):
            return "no data shows that a parent has few"
        if seen.nulls + seen.dangling > _STRAY_SHARE * seen.rows:
            return f"{seen.nulls + seen.dangling:,} of its rows have no parent"
        if seen.most_rows > (_MANY if spread.is_whole and (candidate.is_natural or candidate.other) else _FEW):
            return "one parent has too many"
        if self.facts.size(relation.parent).most_bytes + load > _DOCUMENT_BYTES:
            return "a document would be too large"
        if not starts_an_index(relation) and (seen.rows > _UNINDEXED_ROWS or not spread.is_whole):
            return "no index serves the join"
        if not (spread.is_whole or self._is_bounded_unseen(candidate, spread)):
            return "a sample cannot show that every parent has few"
        return None

    def _is_bounded_unseen(self, candidate: EmbedCandidate, spread: Spread) -> bool:
        child = candidate.relation.child
        has_files = any(column.is_long and column.kind is Kind.BINARY for column in child.columns)
        if spread.is_blind or has_files or spread.seen.most_bytes > _SAMPLED_BYTES:
            return False
        return candidate.is_natural or bool(
            candidate.other and self.facts.size(candidate.other.parent).rows <= _FAR_SIDE_ROWS
        )

    def _is_worth_copying(self, relation: Relation) -> bool:
        lookup = self.places[relation.parent.name]
        if lookup.relations or lookup.parts or not (relation.is_joinable and self.candidates.is_lookup(lookup.table)):
            return False
        size = self.facts.size(lookup.table)
        return (
            size.is_exact
            and 0 < size.rows <= min(_LOOKUP_ROWS, self.facts.size(relation.child).rows // 2)
            and size.most_bytes <= _LOOKUP_BYTES
            and len(lookup.table.columns) <= _LOOKUP_COLUMNS
            and not relation.is_one_to_one
        )
