"""Find the parents in which a table could be embedded, by names and keys alone. The data may still rule them out."""

from dataclasses import dataclass

from airflow_rdb2mongo.columns.schema import INTEGERS, MOMENTS, Column, Kind, Table
from airflow_rdb2mongo.jobs.init import words
from airflow_rdb2mongo.jobs.init.relations import Relation
from airflow_rdb2mongo.jobs.init.words import Lexicon


@dataclass(frozen=True)
class EmbedCandidate:
    """A way to embed a table: in the parent of `relation`."""

    relation: Relation
    reason: str
    # By its name or key, a parent has only a few of these rows, as a customer has addresses.
    expects_few: bool = False
    is_order_line: bool = False
    # For a link table: its relation to the table that it is not embedded in.
    far_side: Relation | None = None
    is_history: bool = False
    # For a history: the date that its rows are listed by.
    dated_by: Column | None = None

    @property
    def listed_column(self) -> Column | None:
        """For a link table that has only its two references: the column whose values say all that it does."""
        return self.far_side.columns[0] if self.far_side and len(self.relation.child.columns) == 2 else None


@dataclass(frozen=True)
class CandidateFinder:
    lexicon: Lexicon

    def candidates(self, table: Table, relations: list[Relation], is_referred_to: bool) -> list[EmbedCandidate] | str:
        """The candidates, best first. If there is none, the reason as text."""
        references = [relation for relation in relations if relation.parent is not table and not relation.is_role]
        if not references:
            return "it belongs to no other table" if relations else "it refers to no other table"
        noun, is_link = self._noun(table), self._is_link(table, references)
        is_named_for_a_side = is_link and any(noun == self._noun(relation.parent) for relation in references)
        has_dated_key = any(self._is_moment(column) for column in _own_columns(table.key, references))
        if (noun in words.EVENTS and not is_named_for_a_side) or has_dated_key:
            return self._history(table, references) or "its rows are events, which pile up without end"
        if is_link:
            return self._link_sides(references)
        candidates = [found for each in references if (found := self._candidate(each, references, is_referred_to))]
        if not candidates:
            return "nothing shows it to be a part of one parent"
        best = max(map(self._rank, candidates))
        candidates = [candidate for candidate in candidates if self._rank(candidate) == best]
        return candidates if len(candidates) == 1 else "it belongs to several parents alike"

    def _history(self, table: Table, references: list[Relation]) -> list[EmbedCandidate]:
        """What happened to one parent, and is read with it: an order's states, or an employee's salaries."""
        noun, dates = self._noun(table), list(filter(self._is_moment, _own_columns(table.columns, references)))
        starts = [date for date in dates if date in table.key and words.STARTS & set(self.lexicon.words(date.name))]
        for relation in sorted(references, key=self._shared_prefix, reverse=True):
            is_named, is_order = bool(self._shared_prefix(relation)), self._is_order(relation.parent)
            is_own = is_named or self._leads_key(relation)
            if is_own and (noun in (words.RECORDS if is_order else words.HISTORIES) or starts):
                dated_by = next((date for date in starts + dates if not date.nullable), None)
                # An order is soon closed, so its history ends.
                return [EmbedCandidate(relation, "a small history", is_order, is_history=True, dated_by=dated_by)]
        return []

    def is_address(self, table: Table) -> bool:
        return self._noun(table) in words.ADDRESSES

    def is_lookup(self, table: Table) -> bool:
        """Whether it is a list that other rows choose from: by its name, or by having only a key and a label."""
        noun = self._noun(table)
        if any(words.SECRETS.intersection(self.lexicon.words(column.name)) for column in table.columns):
            return False
        is_label = len(table.columns) == 2 and table.columns[1].kind is Kind.TEXT
        return noun in words.LOOKUPS or (is_label and noun not in words.ENTITIES | words.ORDERS | words.EVENTS)

    def _candidate(self, relation: Relation, references: list[Relation], is_referred_to: bool) -> EmbedCandidate | None:
        """The first rule that fits decides whether the child may go inside this one parent."""
        child, parent = relation.child, relation.parent
        noun, is_named = self._noun(child), bool(self._shared_prefix(relation))
        is_under_order, is_part = self._is_order(parent), noun in words.PARTS - words.LINES
        if noun in words.ORDERS:
            return None
        if is_under_order and (noun in words.LINES or (is_named and noun in words.ENTITIES)):
            return EmbedCandidate(relation, "its lines", expects_few=True, is_order_line=True)
        if noun in words.ENTITIES and not (is_named and len(references) > 1 and self._leads_key(relation)):
            return None
        if relation.is_one_to_one and (is_named or noun in words.PARTS or self._leads_key(relation)):
            return EmbedCandidate(relation, "one to one", expects_few=True)
        if is_named and is_part and not self._is_dated(relation, by_creation=False):
            return EmbedCandidate(relation, "named as its part", expects_few=True)
        if len(references) == 1 and key_and_value(relation, self.lexicon):
            return EmbedCandidate(relation, "its keys and values", expects_few=True)
        # A category does not own what is filed under it.
        if self._noun(parent) in words.LOOKUPS:
            return None
        if self._is_dated(relation, by_creation=not (is_under_order or noun in words.PARTS)):
            return None
        if is_named or self._leads_key(relation):
            reason = "named as its part" if is_named else "its key starts with the parent's"
            return EmbedCandidate(relation, reason, expects_few=is_under_order or noun in words.PARTS)
        is_sole = noun not in words.LINES and not self._points_elsewhere(relation, references)
        has_own_identity = any(
            index.unique and not index.primary and relation.columns[0].name not in index.columns
            for index in child.indexes
        )
        if is_sole and not (is_referred_to or has_own_identity) and (is_part or relation.is_guaranteed):
            return EmbedCandidate(relation, "its only parent", expects_few=is_part)
        return None

    def _points_elsewhere(self, relation: Relation, references: list[Relation]) -> bool:
        """Whether the child refers to another table than this parent and lookups, even one that is not mapped."""
        child = relation.child
        harmless = {c for each in references if each is relation or self.is_lookup(each.parent) for c in each.columns}
        referring = {column.name for each in references for column in each.columns}
        referring |= {own for key in child.foreign_keys for own, _ in key.pairs}
        return any(
            column.name in referring or "id" in self.lexicon.words(column.name)
            for column in child.columns
            if column not in harmless and (column,) != child.key
        )

    def _rank(self, candidate: EmbedCandidate) -> tuple[bool, int, bool]:
        """Higher is better. A line belongs to its order, even if it is named after the product."""
        return (
            self._is_order(candidate.relation.parent),
            self._shared_prefix(candidate.relation),
            self._leads_key(candidate.relation),
        )

    def _is_link(self, table: Table, references: list[Relation]) -> bool:
        """Two references, and at most a key of its own and stamps of when it was written."""
        linking = {column for relation in references for column in relation.columns}
        if len(references) != 2 or len(linking) != 2:
            return False
        rest = [column for column in table.columns if column not in linking and (column,) != table.key]
        is_paired = not rest and self._noun(table) not in words.ORDERS | words.LINES
        is_keyed = any(index.unique and set(table.pick(index.columns)) == linking for index in table.indexes)
        return (is_paired or is_keyed) and all(map(self._stamp_words, rest))

    def _link_sides(self, references: list[Relation]) -> list[EmbedCandidate]:
        def preference(relation: Relation) -> tuple[bool, bool, int, bool]:
            is_list = self._noun(relation.parent) in words.LOOKUPS
            return (
                self._is_order(relation.parent),
                not is_list,
                self._shared_prefix(relation),
                self._leads_key(relation),
            )

        first, second = sorted(references, key=preference, reverse=True)
        candidates = [EmbedCandidate(first, "a link table", far_side=second)]
        # A product's orders, and a category's products, only grow.
        if not (self._is_order(first.parent) or self._noun(second.parent) in words.LOOKUPS):
            candidates.append(EmbedCandidate(second, "a link table", far_side=first))
        return candidates

    def _noun(self, table: Table) -> str:
        return self.lexicon.noun(table.name)

    def _is_order(self, table: Table) -> bool:
        """Whether it holds orders, invoices and the like, or their lines."""
        subject = self.lexicon.subject(table.name)
        return subject[-1] in words.ORDERS or (subject[-1] in words.LINES and bool(words.ORDERS.intersection(subject)))

    def _shared_prefix(self, relation: Relation) -> int:
        """How many words the parent's name has, if the child's name starts with them; else 0."""
        child, parent = (self.lexicon.subject(table.name) for table in (relation.child, relation.parent))
        return len(parent) if len(child) > len(parent) and child[: len(parent)] == parent else 0

    def _leads_key(self, relation: Relation) -> bool:
        return set(relation.child.key[: len(relation.columns)]) == set(relation.columns)

    def _is_moment(self, column: Column) -> bool:
        """Old schemas keep times as integers."""
        return column.kind in MOMENTS or (
            column.kind in INTEGERS and self.lexicon.words(column.name)[-1] in words.TIMES | words.CREATIONS
        )

    def _stamp_words(self, column: Column) -> frozenset[str]:
        """The words in its name, such as "created", that show it to record when its row was written."""
        named = self.lexicon.words(column.name) if self._is_moment(column) else ()
        return (words.UPDATES | words.CREATIONS).intersection(named)

    def _is_dated(self, relation: Relation, by_creation: bool) -> bool:
        """The child's rows happen at a time: they have their own date, or are stamped when made and never changed."""
        table = relation.child
        if self._noun(table) in self.lexicon.words("datetime"):  # The date is the attribute's value.
            return False
        stamps = {
            column: self._stamp_words(column)
            for column in _own_columns(table.columns, [relation])
            if self._is_moment(column)
        }
        if any(not stamp and not column.nullable for column, stamp in stamps.items()):
            return True
        return by_creation and bool(stamps) and not any(words.UPDATES & stamp for stamp in stamps.values())


def key_and_value(relation: Relation, lexicon: Lexicon) -> tuple[Column, Column] | None:
    """The two columns of a key/value table. Besides its parent's key, it has at most an id and time stamps."""
    table = relation.child
    own = [c for c in table.columns if c not in relation.columns and (c,) != table.key]
    own = [c for c in own if c.kind not in MOMENTS or lexicon.words(c.name)[-1] in words.VALUE_NAMES]
    for key, value in (own, own[::-1]) if len(own) == 2 else ():
        is_key = key.kind is Kind.TEXT and lexicon.words(key.name)[-1] in words.KEY_NAMES
        if is_key and lexicon.words(value.name)[-1] in words.VALUE_NAMES:
            return key, value
    return None


def _own_columns(columns: tuple[Column, ...], relations: list[Relation]) -> list[Column]:
    """Leaves out the columns that repeat a parent's compound key, which may hold the date of its partition."""
    repeated = {column for relation in relations if len(relation.columns) > 1 for column in relation.columns}
    return [column for column in columns if column not in repeated]
