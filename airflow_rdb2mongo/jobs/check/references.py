"""Foreign keys that join in SQL and will not in MongoDB, which compares types and bytes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import product
from xml.sax.saxutils import quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.identity import id_cells
from airflow_rdb2mongo.columns import encoder
from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.decoding import RAW_TYPES, from_wire
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, mask
from airflow_rdb2mongo.columns.numbers import is_number
from airflow_rdb2mongo.columns.schema import Column, ForeignKey, Kind
from airflow_rdb2mongo.errors import Mistake
from airflow_rdb2mongo.layout.model import Collection, Id, TableNode
from airflow_rdb2mongo.mapping import model as spec
from airflow_rdb2mongo.results import plural
from airflow_rdb2mongo.rules.fields import apply_rules, from_column
from airflow_rdb2mongo.sources.source import Source, SqlError
from airflow_rdb2mongo.sources.spellings import MOST_PAIRS, spellings

# Of each table that refers to another by text, unless all the data is to be read.
SAMPLED_ROWS = 100_000
_NUMBER = "a number"
_TYPES = {
    TEXT: "text",
    BYTES: "binary data",
    pa.bool_(): "a bool",
    encoder.UUID_TYPE: "a UUID",
    encoder.OBJECT_ID_TYPE: "an ObjectId",
}


@dataclass(frozen=True)
class _Place:
    """Where documents hold a column's value. Without `rules` it is in the form that an `_id` has."""

    name: str
    column: Column
    rules: spec.Field | None
    zone: tzinfo
    is_hashed: bool = False
    id_type: str | None = None

    def stored(self, raw: pa.Array) -> Cells:
        """Null where a rule sets the row aside."""
        if self.rules is None:
            return id_cells(Id((self.column,), (self.name,), type=self.id_type), [raw], self.zone)[0]
        verdict = apply_rules(self.rules, from_column(self.rules, self.column, raw, self.zone), self.zone)
        return verdict.cells.put(verdict.rejected, None)

    @property
    def type(self) -> str | None:
        """As far as MongoDB's `=` tells types apart. None where only the data knows."""
        if self.is_hashed:
            return _TYPES[encoder.OBJECT_ID_TYPE]
        kind = self.stored(pa.array([], RAW_TYPES.get(self.column.kind, TEXT))).values.type
        if is_number(kind):
            return _NUMBER
        return "a date" if pa.types.is_temporal(kind) else _TYPES.get(kind)

    @property
    def changes_values(self) -> bool:
        return not self.rules.keeps_values if self.rules else self.id_type is not None


def reference_warnings(source: Source, file: str, collections: Sequence[Collection], whole: bool) -> Iterator[str]:
    """With `whole`, spellings are compared in all rows."""
    nodes = [(collection, node) for collection in collections for node in collection.root.walk()]
    # A table's own collection comes before any place where it is embedded.
    homes: dict[str, tuple[Collection, TableNode]] = {}
    for collection, node in sorted(nodes, key=lambda each: (each[1].link is not None, each[1].lacking is not None)):
        if (node.fields or not node.link) and not (node.is_grouped or node.total):
            homes.setdefault(node.table.name, (collection, node))
    for collection, node in nodes:
        for key in node.table.foreign_keys:
            if key.table in homes and not _is_followed(collection, node, key):
                reference = _Reference(source, node, key, *homes[key.table], None if whole else SAMPLED_ROWS)
                if message := reference.warning():
                    yield str(Mistake(file, node.line, message))


def _is_followed(collection: Collection, node: TableNode, key: ForeignKey) -> bool:
    """The mapping makes this join itself, so the source decides what matches. An orphan has nothing to join with."""

    def pairs(columns: Sequence[Column], others: Sequence[Column]) -> set[tuple[str, str]]:
        return {(own.name, other.name) for own, other in zip(columns, others, strict=True)}

    below = (*node.children, *node.consulted)
    joins = [(child.table.name, pairs(child.joined.parent_columns, child.joined.columns)) for child in below]
    if node.link:
        joins.append((collection.lineage(node.path)[-2].table.name, pairs(node.link.columns, node.link.parent_columns)))
    return (key.table, set(key.pairs)) in joins


@dataclass(frozen=True)
class _Reference:
    source: Source
    node: TableNode
    key: ForeignKey
    collection: Collection
    parent: TableNode
    most_rows: int | None

    @property
    def pairs(self) -> list[tuple[Column, Column]]:
        """None of them where a grant or a grouping hides a column."""
        own, others = ({column.name: column for column in node.table.columns} for node in (self.node, self.parent))
        if all(name in own and other in others for name, other in self.key.pairs):
            return [(own[name], others[other]) for name, other in self.key.pairs]
        return []

    def warning(self) -> str | None:
        for own, other in self.pairs:
            holders = self._places(self.node, own)
            if problem := self._first_problem(holders, self._targets(other)):
                unless = ", unless a function mends it" if self.node.functions or self.parent.functions else ""
                return (
                    f'"{holders[0].name}" of "{self.node.path}" refers to "{self.parent.table.name}" and will not join '
                    f"in MongoDB{unless}: {problem}. {self._cure(holders[0], other)}"
                )
        return None

    def _first_problem(self, holders: list[_Place], targets: list[_Place]) -> str | None:
        """None if any of the places that hold the reference joins with any that hold the key."""
        if holders and not targets:
            return f'the column that it refers to is not stored in "{self.parent.path}"'
        first = None
        for holder, target in product(holders, targets):
            if (problem := self._problem(holder, target)) is None:
                return None
            first = first or problem
        return first

    def _places(self, node: TableNode, column: Column) -> list[_Place]:
        zone = self.collection.zone
        if node.value == column:
            return [_Place(column.name, column, None, zone)]
        fields = (field for field in node.fields if field.column == column and not field.hidden)
        found = [_Place(field.name, column, field.rules, field.rules.zone(zone)) for field in fields]
        if not found and not node.link and node.id and not node.id.hashed and column in node.id.columns:
            return [_Place("_id", column, None, zone, id_type=node.id.type)]
        return found

    def _targets(self, column: Column) -> list[_Place]:
        """A reference to the key is taken to lead to `_id`, or to a field that the mapping has given an index."""
        rule, fields = self.parent.id, self._places(self.parent, column)
        if rule is None or rule.numbered or set(rule.columns) != {other for _, other in self.pairs}:
            return fields
        indexed = {name for index in self.collection.indexes for name, _ in index.keys}
        own = _Place("_id", column, None, self.collection.zone, rule.hashed, rule.type)
        return [own, *(field for field in fields if field.rules and field.name in indexed)]

    def _problem(self, holder: _Place, target: _Place) -> str | None:
        there = f'"{target.name}" of "{self.parent.path}"'
        own, other = holder.type, target.type
        if own and other and (own != other or target.is_hashed):
            return f"it is {own}, and {there} is {other}" + (" made by hashing the key" if own == other else "")
        if own in (None, _NUMBER) or {holder.column.kind, target.column.kind} != {Kind.TEXT}:
            return None
        try:
            return self._other_spellings(holder, target, there)
        except SqlError as error:  # PostgreSQL allows a foreign key between collations that it has no `=` for.
            return f"its spelling may differ from that of {there}, with which it cannot be compared ({error.message})"

    def _other_spellings(self, holder: _Place, target: _Place, there: str) -> str | None:
        """Rules may mend a spelling that differs, and spoil one that does not."""
        shown = (holder.column, target.column)
        for only_unlike in (True, False) if holder.changes_values or target.changes_values else (True,):
            rows = spellings(self.source, self.node, self.parent, self.pairs, shown, self.most_rows, only_unlike)
            own, other = (
                place.stored(from_wire(place.column, pa.array([row[at] for row in rows], BYTES)))
                for at, place in enumerate((holder, target))
            )
            unlike = mask(pc.not_equal(own.encode().tagged(), other.encode().tagged())) & ~own.is_null & ~other.is_null
            if count := int(np.sum(unlike)):
                least = "at least " if self.most_rows or len(rows) == MOST_PAIRS or not only_unlike else ""
                return f"in {least}{plural(count, 'row')} it is spelt otherwise than {there}"
        return None

    def _cure(self, holder: _Place, other: Column) -> str:
        on = quoteattr(", ".join(f"{theirs}={own}" for own, theirs in self.key.pairs))
        table, rule = quoteattr(self.parent.table.name), self.parent.id
        if self.node.value:
            return f'In place of the <ref>, <embed> its table, with <ref table={table} on={on} as="object"/> inside.'
        if rule is None:
            return "Give both columns the same rules, such as type or clean, and omit neither."
        name, column = quoteattr(holder.name if holder.rules else holder.column.name), quoteattr(holder.column.name)
        lines = f'<omit column={column}/><ref name={name} table={table} on={on} as="object"/>'
        if len(self.key.pairs) == 1 and not (rule.numbered or self.collection.stored_in):
            origin = "" if name == column else f" from={column}"
            lines = f"<field name={name}{origin} refers={quoteattr(self.collection.name)}/>"
        cure = f"To store that document's _id {'in its place' if holder.rules else 'too'}, write {lines}"
        alike = [field for field in self._places(self.parent, other) if field.type == holder.type]
        if alike and holder.type != self._targets(other)[0].type:
            cure += f', or else join on "{alike[0].name}" and give "{self.parent.path}" an <index> on it.'
        return cure
