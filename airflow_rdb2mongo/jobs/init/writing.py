"""Placed tables as `<collection>` elements, each choice with a comment."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from lxml import etree

from airflow_rdb2mongo.columns.schema import Column, Table
from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.jobs.init import indexes
from airflow_rdb2mongo.jobs.init.encodings import EITHER, Recoding
from airflow_rdb2mongo.jobs.init.facts import Facts
from airflow_rdb2mongo.jobs.init.indexes import Wish
from airflow_rdb2mongo.jobs.init.naming import Fields, collection_name
from airflow_rdb2mongo.jobs.init.placement import Embedding, Place
from airflow_rdb2mongo.jobs.init.relations import Relation
from airflow_rdb2mongo.report.text import printable
from airflow_rdb2mongo.sources.dialect import Dialect
from airflow_rdb2mongo.sources.profiling import lacks_parent
from airflow_rdb2mongo.sources.table_names import ONLY, without_only


def comment(text: str) -> etree._Element:
    return etree.Comment(f" {re.sub('-(?=-)', '- ', printable(text))} ")


def element(parent: etree._Element, tag: str, note: str, attributes: dict[str, str | None]) -> etree._Element:
    if note:
        parent.append(comment(note))
    given = {name: value for name, value in attributes.items() if value}
    try:
        return etree.SubElement(parent, tag, given)
    except ValueError:
        names = printable(", ".join(given.values()))
        raise RefusedError(f"XML cannot hold a character of: {names}. Map a view that renames it.") from None


@dataclass(frozen=True)
class Writer:
    sql: Dialect
    facts: Facts
    has_zero_dates: bool
    # By table and column.
    recodings: Mapping[str, Mapping[str, Recoding]]

    def collections(self, root: etree._Element, places: Iterable[Place]) -> None:
        apart, taken = [place for place in places if not place.embedding], set[str]()
        names = [collection_name(without_only(place.table.name), taken) for place in apart]
        for place, name in zip(apart, names, strict=True):
            top = self._collection(root, place, name, self._describe(place))
            for wish in indexes.chosen(self._content(top, place, "")):
                keys = ", ".join(wish.keys)
                if wish.obstacle:
                    top.append(comment(f"No index on {keys}: {wish.obstacle}."))
                else:
                    element(top, "index", f"{wish.reason}.", {"keys": keys, "unique": "true" * wish.unique})
            for part in place.walk():
                if part.embedding and part.embedding.may_stray:
                    orphans = f"{without_only(part.table.name)}_orphans"
                    self._orphans(root, part, part.embedding, collection_name(orphans, taken))

    def _describe(self, place: Place) -> str:
        if place.table.is_view:
            return f"{place.table.name}: a view, which is not measured."
        size = self.facts.size(place.table)
        width = f" of {size.mean_bytes:,} bytes" * bool(size.rows)
        return f"{place.table.name}: {size}{width}. A collection: {place.why_apart}."

    def _collection(self, root: etree._Element, place: Place, name: str, note: str) -> etree._Element:
        return element(root, "collection", note, {"name": name, "table": place.table.name})

    def _orphans(self, root: etree._Element, part: Place, embedding: Embedding, name: str) -> None:
        relation, seen = embedding.candidate.relation, embedding.spread.seen
        note = (
            f"For rows of {part.table.name} without a parent in {relation.parent.name}, which cannot be ruled out: "
            f"{seen.nulls + seen.dangling:,} of the {seen.rows:,} that were read."
        )
        top = self._collection(root, part, name, note)
        top.set("where", lacks_parent(self.sql, relation))
        self._content(top, part, "")

    def _content(self, node: etree._Element, place: Place, prefix: str) -> list[Wish]:
        """Fills the table's element, and returns the indexes that it and its parts could use."""
        _notes(node, place.table)
        fields = self._fields(node, place.table)
        paths = {column: prefix + name for column, name in fields.of.items()}
        mixed = {paths[name] for name, each in self.recodings[place.table.name].items() if each.encoding == EITHER}
        wishes = [_unless_mixed(wish, mixed) for wish in indexes.wishes(place, paths, self.has_zero_dates)]
        for relation in place.references:
            if not any(relation is lookup for lookup in place.lookups):
                node.append(comment(f"A reference: {relation}; {self.facts.size(relation.parent)} there."))
        for part in place.parts:
            assert part.embedding is not None
            wishes += self._part(node, part, part.embedding, fields, prefix)
        uses = Counter(relation.parent.name for relation in place.lookups)
        for relation in place.lookups:
            self._lookup(node, relation, fields, is_only=uses[relation.parent.name] == 1)
        return wishes

    def _part(self, node: etree._Element, part: Place, embedding: Embedding, fields: Fields, prefix: str) -> list[Wish]:
        candidate, table, bare = embedding.candidate, part.table.name, _without_schema(part.table)
        relation, name = candidate.relation, fields.add(bare, f"{bare}_rows")
        attributes: dict[str, str | None] = {
            "name": name,
            "table": table,
            "on": _on(relation.columns, relation.parent_columns),
        }
        figures = f"{candidate.reason}, by {relation}; {embedding.spread}."
        if candidate.other and candidate.value and candidate.value.name == candidate.value.name.strip():
            _notes(node, part.table)
            element(node, "ref", f"Keys, {candidate.other}: {figures}", attributes | {"value": candidate.value.name})
            return [Wish((prefix + name,), "For a reference", is_reference=True)]
        return self._content(element(node, "embed", f"Embedded: {figures}", attributes), part, f"{prefix}{name}.")

    def _lookup(self, node: etree._Element, relation: Relation, fields: Fields, is_only: bool) -> None:
        table, size = relation.parent.name, self.facts.size(relation.parent)
        role = re.sub(r"(?i:_id$|^id_)|(?<=[a-z])I[Dd]$", "", relation.columns[0].name)
        name = fields.add(*[_without_schema(relation.parent)] * is_only, role, f"{role}_row")
        note = f"Copied in, and also a collection: {relation}; {size} of at most {size.most_bytes:,} bytes."
        on = _on(relation.parent_columns, relation.columns)
        self._fields(element(node, "embed", note, {"name": name, "table": table, "on": on}), relation.parent)

    def _fields(self, node: etree._Element, table: Table) -> Fields:
        fields = Fields(table)
        for column, name in fields.of.items():
            recoding = self.recodings[table.name].get(column)
            encoding = recoding.encoding if recoding else None
            if recoding:
                node.append(comment(recoding.note))
            if name != column:
                note = "MongoDB cannot use this column's name here."
                element(node, "field", note, {"name": name, "from": column, "encoding": encoding})
            elif encoding:
                element(node, "field", "", {"name": name, "encoding": encoding})
        return fields


def _notes(node: etree._Element, table: Table) -> None:
    if table.name.startswith(ONLY):
        node.append(comment(f"{table.name} gives that table's own rows, not those of the tables that inherit from it."))
    node.extend(map(comment, table.notes))


def _unless_mixed(wish: Wish, mixed: set[str]) -> Wish:
    if wish.unique and not mixed.isdisjoint(wish.keys):
        reason = f"{wish.reason}, but not here: one text may be stored in both encodings"
        return replace(wish, reason=reason, unique=False, is_partial=False)
    return wish


def _without_schema(table: Table) -> str:
    return table.location[-1] if table.location else table.name


def _on(inner: tuple[Column, ...], outer: tuple[Column, ...]) -> str:
    pairs = zip(inner, outer, strict=True)
    return ", ".join(own.name if own.name == other.name else f"{own.name}={other.name}" for own, other in pairs)
