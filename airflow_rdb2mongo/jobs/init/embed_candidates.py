"""Which parent, if any, a table is a part of, going by names and keys. The data may still rule it out."""

from dataclasses import dataclass

from airflow_rdb2mongo.columns.schema import INTEGERS, MOMENTS, Column, Kind, Table
from airflow_rdb2mongo.jobs.init import words
from airflow_rdb2mongo.jobs.init.relations import Relation
from airflow_rdb2mongo.jobs.init.words import Lexicon


@dataclass(frozen=True)
class EmbedCandidate:
    """`is_natural`: it is the kind of part of which a parent has few. `other` is a link table's far side."""

    relation: Relation
    reason: str
    is_natural: bool = False
    is_line: bool = False
    other: Relation | None = None

    @property
    def value(self) -> Column | None:
        """The column that is all there is to a pure link table's row."""
        return self.other.columns[0] if self.other and len(self.relation.child.columns) == 2 else None


@dataclass(frozen=True)
class EmbedCandidates:
    lexicon: Lexicon

    def of(self, table: Table, relations: list[Relation], is_referred_to: bool) -> list[EmbedCandidate] | str:
        """The claims to try, in order; or why there are none."""
        outward = [relation for relation in relations if relation.parent is not table]
        if not outward:
            return "it refers to no other table"
        kind, is_link = self._kind(table), self._is_link(table, outward)
        is_named_for_a_side = is_link and any(kind == self._kind(relation.parent) for relation in outward)
        has_dated_key = any(self._is_moment(column) for column in _own(table.key, outward))
        if (kind in words.EVENTS and not is_named_for_a_side) or has_dated_key:
            return "its rows are events, which pile up without end"
        if is_link:
            return self._sides(outward)
        candidates = [
            candidate for relation in outward if (candidate := self._candidate(relation, outward, is_referred_to))
        ]
        if not candidates:
            return "nothing shows it to be a part of one parent"
        best = max(map(self._rank, candidates))
        candidates = [candidate for candidate in candidates if self._rank(candidate) == best]
        return candidates if len(candidates) == 1 else "it belongs to several parents alike"

    def is_lookup(self, table: Table) -> bool:
        """By its name, or by being only a key and a label."""
        kind = self._kind(table)
        if any(words.SECRETS.intersection(self.lexicon.words(column.name)) for column in table.columns):
            return False
        is_label = len(table.columns) == 2 and table.columns[1].kind is Kind.TEXT
        return kind in words.LOOKUPS or (is_label and kind not in words.ENTITIES | words.PAPERS | words.EVENTS)

    def _candidate(self, relation: Relation, outward: list[Relation], is_referred_to: bool) -> EmbedCandidate | None:
        child, parent = relation.child, relation.parent
        kind, is_named = self._kind(child), bool(self._named(relation))
        under_paper = self._is_paper(parent)
        if kind in words.PAPERS:
            return None
        if under_paper and (kind in words.LINES or (is_named and kind in words.ENTITIES)):
            return EmbedCandidate(relation, "its lines", is_natural=True, is_line=True)
        if kind in words.ENTITIES and not (is_named and len(outward) > 1 and self._leads_key(relation)):
            return None
        if relation.is_one_to_one and (is_named or kind in words.PARTS or self._leads_key(relation)):
            return EmbedCandidate(relation, "one to one", is_natural=True)
        if is_named and kind in words.PARTS - words.LINES and not self._is_dated(relation, by_creation=False):
            return EmbedCandidate(relation, "named as its part", is_natural=True)
        # A category does not own what is filed under it.
        if self._kind(parent) in words.LOOKUPS:
            return None
        if self._is_dated(relation, by_creation=not (under_paper or kind in words.PARTS)):
            return None
        if is_named or self._leads_key(relation):
            reason = "named as its part" if is_named else "its key starts with the parent's"
            return EmbedCandidate(relation, reason, is_natural=under_paper or kind in words.PARTS)
        is_sole = kind not in words.LINES and not self._points_elsewhere(relation, outward)
        has_own_identity = any(
            index.unique and not index.primary and relation.columns[0].name not in index.columns
            for index in child.indexes
        )
        is_part = kind in words.PARTS - words.LINES
        if is_sole and not (is_referred_to or has_own_identity) and (is_part or relation.is_guaranteed):
            return EmbedCandidate(relation, "its only parent", is_natural=is_part)
        return None

    def _points_elsewhere(self, relation: Relation, outward: list[Relation]) -> bool:
        """At more than lookups; perhaps at a table that was not chosen, or that could not be inferred."""
        child = relation.child
        harmless = {c for each in outward if each is relation or self.is_lookup(each.parent) for c in each.columns}
        referring = {column.name for each in outward for column in each.columns}
        referring |= {own for key in child.foreign_keys for own, _ in key.pairs}
        return any(
            column.name in referring or "id" in self.lexicon.words(column.name)
            for column in child.columns
            if column not in harmless and (column,) != child.key
        )

    def _rank(self, candidate: EmbedCandidate) -> tuple[bool, int, bool]:
        """A line belongs to its order, whatever it says about a product."""
        return (
            self._is_paper(candidate.relation.parent),
            self._named(candidate.relation),
            self._leads_key(candidate.relation),
        )

    def _is_link(self, table: Table, outward: list[Relation]) -> bool:
        """Two references, and at most a key of its own and stamps of when it was written."""
        linking = {column for relation in outward for column in relation.columns}
        if len(outward) != 2 or len(linking) != 2:
            return False
        rest = [column for column in table.columns if column not in linking and (column,) != table.key]
        is_paired = not rest and self._kind(table) not in words.PAPERS | words.LINES
        is_keyed = any(index.unique and set(table.pick(index.columns)) == linking for index in table.indexes)
        return (is_paired or is_keyed) and all(map(self._stamp, rest))

    def _sides(self, outward: list[Relation]) -> list[EmbedCandidate]:
        def preference(relation: Relation) -> tuple[bool, bool, int, bool]:
            is_list = self._kind(relation.parent) in words.LOOKUPS
            return self._is_paper(relation.parent), not is_list, self._named(relation), self._leads_key(relation)

        first, second = sorted(outward, key=preference, reverse=True)
        candidates = [EmbedCandidate(first, "a link table", other=second)]
        # A product's orders, and a category's products, only grow.
        if not (self._is_paper(first.parent) or self._kind(second.parent) in words.LOOKUPS):
            candidates.append(EmbedCandidate(second, "a link table", other=first))
        return candidates

    def _kind(self, table: Table) -> str:
        return self.lexicon.subject(table.name)[-1]

    def _is_paper(self, table: Table) -> bool:
        """An order, or one of its lines."""
        subject = self.lexicon.subject(table.name)
        return subject[-1] in words.PAPERS or (subject[-1] in words.LINES and bool(words.PAPERS.intersection(subject)))

    def _named(self, relation: Relation) -> int:
        """The length of the parent's name, where the child's starts with it."""
        child, parent = (self.lexicon.subject(table.name) for table in (relation.child, relation.parent))
        return len(parent) if len(child) > len(parent) and child[: len(parent)] == parent else 0

    def _leads_key(self, relation: Relation) -> bool:
        return set(relation.child.key[: len(relation.columns)]) == set(relation.columns)

    def _is_moment(self, column: Column) -> bool:
        """Old schemas keep times as integers."""
        return column.kind in MOMENTS or (
            column.kind in INTEGERS and self.lexicon.words(column.name)[-1] in words.TIMES | words.CREATIONS
        )

    def _stamp(self, column: Column) -> frozenset[str]:
        """The words that make it a record of when its row was made or changed."""
        named = self.lexicon.words(column.name) if self._is_moment(column) else ()
        return (words.UPDATES | words.CREATIONS).intersection(named)

    def _is_dated(self, relation: Relation, by_creation: bool) -> bool:
        """The child's rows happen at a time: they have their own date, or are stamped when made and never changed."""
        table = relation.child
        if self.lexicon.subject(table.name)[-1] in self.lexicon.words("datetime"):  # The date is the attribute's value.
            return False
        stamps = {column: self._stamp(column) for column in _own(table.columns, [relation]) if self._is_moment(column)}
        if any(not stamp and not column.nullable for column, stamp in stamps.items()):
            return True
        return by_creation and bool(stamps) and not any(words.UPDATES & stamp for stamp in stamps.values())


def _own(columns: tuple[Column, ...], relations: list[Relation]) -> list[Column]:
    """Without those that repeat a parent's compound key: a table partitioned by date has that date in its key."""
    repeated = {column for relation in relations if len(relation.columns) > 1 for column in relation.columns}
    return [column for column in columns if column not in repeated]
