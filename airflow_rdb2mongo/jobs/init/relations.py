"""Find the relations between tables: those declared, and those that names suggest and the data confirms."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from airflow_rdb2mongo.columns.schema import INTEGERS, Column, Kind, Table
from airflow_rdb2mongo.jobs.init.naming import can_be_listed
from airflow_rdb2mongo.jobs.init.profiler import Profiler
from airflow_rdb2mongo.jobs.init.words import ANYTHING, ENTITIES, IDS, KEYS, PEOPLE, ROLES, TYPES, Lexicon, Words
from airflow_rdb2mongo.sources.profiling import Join
from airflow_rdb2mongo.sources.source import SqlError

_CONFIRMING_SHARE = 0.8


@dataclass(frozen=True, eq=False)
class Relation(Join):
    """`evidence` is what the data said of an inferred relation; a declared one has none."""

    evidence: str = ""
    is_confirmed: bool = True
    # It says who made or has the row, as `created_by` does, and nothing of what the row is a part of.
    is_role: bool = False

    @property
    def is_one_to_one(self) -> bool:
        return self.child.is_unique(self.columns)

    @property
    def is_guaranteed(self) -> bool:
        """The source promises each row a parent."""
        return not self.evidence and not any(column.nullable for column in self.columns)

    @property
    def is_joinable(self) -> bool:
        """Each row meets one parent at most, and `on` can spell the columns."""
        return (
            self.is_confirmed
            and self.child is not self.parent
            and self.parent.is_unique(self.parent_columns)
            and all(map(comparable, self.columns, self.parent_columns))
            and can_be_listed(self.columns + self.parent_columns)
        )

    def __str__(self) -> str:
        own, other = (", ".join(column.name for column in side) for side in (self.columns, self.parent_columns))
        described = f"{own} to {self.parent.name} ({other})"
        return f"{described}, {self.evidence}" if self.evidence else described


def find_relations(
    tables: Mapping[str, Table],
    all_names: Iterable[str],
    numbers: Mapping[str, str],
    lexicon: Lexicon,
    profiler: Profiler,
) -> dict[str, list[Relation]]:
    """By child, in the order of its columns. `all_names` has the tables that were not chosen too.

    `numbers` has the number in the name of each table of a family.
    """
    keyed = {name: table for name, table in tables.items() if len(table.key) == 1}
    guesser = _ParentGuesser(list(keyed.values()), set(all_names) - keyed.keys(), numbers, lexicon)
    found = {}
    for name, table in tables.items():
        relations = list(_declared(table, tables))
        taken = {own for key in table.foreign_keys for own, _ in key.pairs}
        for column in () if table.is_view else table.columns:
            if column.name in taken:
                continue
            if parent := guesser.parent(table, column):
                relations += confirmed(Join(table, (column,), parent, parent.key), profiler)
            elif parent := guesser.by_role(table, column):
                found_in_data = confirmed(Join(table, (column,), parent, parent.key), profiler)
                relations += [replace(each, is_role=True) for each in found_in_data if each.is_confirmed]
        found[name] = sorted(relations, key=lambda relation: relation.child.columns.index(relation.columns[0]))
    return found


def _declared(table: Table, tables: Mapping[str, Table]) -> Iterator[Relation]:
    for key in dict.fromkeys(table.foreign_keys):
        own, other = zip(*key.pairs, strict=True)
        # With its checks off, MySQL keeps a foreign key to a table or a column that is gone.
        if (parent := tables.get(key.table)) and {column.name for column in parent.columns}.issuperset(other):
            yield Relation(table, table.pick(own), parent, parent.pick(other))


def confirmed(join: Join, profiler: Profiler, where: str = "TRUE") -> list[Relation]:
    """The relation, unless the child's rows, or those that meet `where`, speak against it."""
    try:
        seen = profiler.first_fan_out(join, where)
    except SqlError:  # The server has no `=` for the two types.
        return []
    # Schemas without foreign keys often write 0 for "none".
    compared, matched = seen.rows - seen.nulls - seen.zeros, seen.rows - seen.nulls - seen.dangling
    if matched < _CONFIRMING_SHARE * compared:
        return []
    evidence = (
        f"inferred: {matched:,} of {compared:,} sampled values match" if compared else "inferred from names alone"
    )
    return [Relation(join.child, join.columns, join.parent, join.parent_columns, evidence, bool(compared))]


def comparable(one: Column, other: Column) -> bool:
    if one.kind in INTEGERS and other.kind in INTEGERS:
        return True
    return one.sortable and not one.compared_as_text and (one.kind, one.collation) == (other.kind, other.collation)


def _may_hold(column: Column, key: Column) -> bool:
    """Also in another type or character set, where MySQL converts the column, so that the key's index still serves."""
    is_converted = key.kind in INTEGERS or (key.charset == "utf8mb4" and column.charset != key.charset)
    return comparable(column, key) or (column.type_name in ("char", "varchar") and is_converted)


def without_key_word(words: Words) -> Words:
    return words[:-1] if words[-1] in KEYS else words[1:] if words[0] in KEYS else words


class _ParentGuesser:
    def __init__(self, keyed: list[Table], others: Iterable[str], numbers: Mapping[str, str], lexicon: Lexicon) -> None:
        self._lexicon, self._numbers = lexicon, numbers
        self._others: dict[str, list[str]] = defaultdict(list)
        for name in others:
            self._others[lexicon.subject(name)[-1]].append(name)
        self._by_last_word: dict[str, list[Table]] = defaultdict(list)
        self._by_key: dict[Words, list[Table]] = defaultdict(list)
        for table in keyed:
            self._by_last_word[lexicon.subject(table.name)[-1]].append(table)
            self._by_key[lexicon.words(table.key[0].name)].append(table)

    def parent(self, table: Table, column: Column) -> Table | None:
        """The one table that the column's name fits best."""
        words = self._lexicon.words(column.name)
        stem = without_key_word(words)
        if not stem or column.kind not in (*INTEGERS, Kind.TEXT, Kind.BINARY, Kind.UUID, Kind.DECIMAL):
            return None
        if self._is_polymorphic(table, stem):
            return None
        # Without a word such as "id", only the very name of a key counts: `quantity` is no key of `quantities`.
        named = self._by_last_word[stem[-1]] if stem != words else self._by_key[words]
        # A `sort_order_number` is no `id` of an order, though small numbers would all match.
        needed = set(words) - set(stem) - IDS
        named = [other for other in named if needed <= set(self._lexicon.words(other.key[0].name))]
        named = self._in_step(table, named)
        fits = [(fit, other) for other in named if (fit := self._fit(table, stem, other))]
        best = [other for fit, other in fits if fit == max(fit for fit, _ in fits)]
        if fits and self._another_fits_better(table, stem, max(fit for fit, _ in fits)):
            return None
        if not fits and stem != words and (column,) != table.key:
            best = self._in_step(table, self._by_key[words])
        if best in ([], [table]):
            # A table's own name in a column is most often its key, or a number from another system.
            is_tree = set(stem) - set(self._lexicon.subject(table.name)) == {"parent"}
            best = [table] if is_tree and len(table.key) == 1 and (column,) != table.key else []
        return best[0] if len(best) == 1 and _may_hold(column, best[0].key[0]) else None

    def by_role(self, table: Table, column: Column) -> Table | None:
        """For a name without a table's and "id": `post_author`, `created_by`, `owner_id` or `order_customer`."""
        words = self._lexicon.words(column.name)
        stem = without_key_word(words)
        is_key = column.kind in (*INTEGERS, Kind.UUID) and not column.is_flag and (column,) != table.key
        if not (stem and is_key) or self._is_polymorphic(table, stem) or column.name.lower().endswith("s"):
            return None
        is_own = set(stem[:-1]) <= set(self._lexicon.subject(table.name))
        nouns = [stem[-1]] if stem == words and stem[-1] in ENTITIES and is_own else []
        if stem[-1] in ROLES and (is_own or stem[-1:] == self._lexicon.words("by") or stem != words):
            nouns += [stem[-1], *PEOPLE] if stem == words else PEOPLE
        for noun in nouns:
            found = self._in_step(table, self._by_last_word[noun])
            if not (found or self._others[noun]):
                continue
            # `wp_users` rather than `wp_group_users`.
            names = [*(each.name for each in found), *self._others[noun]]
            fewest = min(len(self._lexicon.subject(name)) for name in names)
            best = [each for each in found if len(self._lexicon.subject(each.name)) == fewest]
            return best[0] if len(best) == 1 and comparable(column, best[0].key[0]) else None
        return None

    def _in_step(self, table: Table, parents: list[Table]) -> list[Table]:
        """`lines_2024` refers to `orders_2024`, and not to `orders_2023`."""
        number = self._numbers.get(table.name)
        return [each for each in parents if self._numbers.get(each.name) == number] or parents

    def _fit(self, child: Table, stem: Words, parent: Table) -> tuple[int, int] | None:
        subject, key = self._lexicon.subject(parent.name), without_key_word(self._lexicon.words(parent.key[0].name))
        # `product_id` does not mean `order_product`, whose key is `order_product_id`.
        if key and subject[-len(key) :] == key and stem[-len(key) :] != key:
            return None
        fit = self._name_fit(child, stem, parent.name)
        # In `order_products`, whose key is a plain `id`, `product_id` means another table if there is one.
        return (fit[0], -len(subject) - 1) if fit and parent is child and not key else fit

    def _name_fit(self, child: Table, stem: Words, parent: str) -> tuple[int, int] | None:
        """How many words end both names; then whether the rest of the parent's is a prefix that the child's has too."""
        subject = self._lexicon.subject(parent)
        for length in range(min(len(stem), len(subject)), 0, -1):
            if stem[-length:] == subject[-length:]:
                prefix = subject[:-length]
                is_shared = self._lexicon.subject(child.name)[: len(prefix)] == prefix
                return length, len(prefix) if is_shared else -len(prefix)
        return None

    def _another_fits_better(self, child: Table, stem: Words, best: tuple[int, int]) -> bool:
        """`order_id` is no key of `purchase_orders` just because `orders` was not chosen, or has a compound key."""
        fits = (self._name_fit(child, stem, name) for name in self._others[stem[-1]] if name != child.name)
        return any(fit > best and (best[1] < 0 or fit[0] > best[0]) for fit in fits if fit)

    def _is_polymorphic(self, table: Table, stem: Words) -> bool:
        """Another column says which table it points at: `item_type` beside `item_id`, or a type beside `object_id`."""
        for column in table.columns:
            words = self._lexicon.words(column.name)
            if words[-1] in TYPES and words[:-1] == stem:
                return True
            if stem[-1] in ANYTHING and len(stem) == 1 and TYPES.intersection(words):
                return True
        return False
