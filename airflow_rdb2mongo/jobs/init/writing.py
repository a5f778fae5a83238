"""Write the placements as `<collection>` elements, with a comment that explains each choice."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from lxml import etree

from airflow_rdb2mongo.columns.schema import Column, Table
from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.jobs.init import indexes
from airflow_rdb2mongo.jobs.init.encodings import EITHER, Recoding
from airflow_rdb2mongo.jobs.init.indexes import IndexProposal
from airflow_rdb2mongo.jobs.init.naming import FieldNames, collection_name
from airflow_rdb2mongo.jobs.init.placement import Embedding, Placement
from airflow_rdb2mongo.jobs.init.profiler import Profiler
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
class MappingWriter:
    sql: Dialect
    profiler: Profiler
    has_zero_dates: bool
    # By table and column.
    recodings: Mapping[str, Mapping[str, Recoding]]

    def collections(self, root: etree._Element, placements: Iterable[Placement]) -> None:
        roots, taken = [placement for placement in placements if not placement.embedding], set[str]()
        names = [collection_name(without_only(placement.table.name), taken) for placement in roots]
        for placement, name in zip(roots, names, strict=True):
            top = self._collection(root, placement, name, self._describe(placement))
            for proposal in indexes.chosen(self._content(top, placement, "")):
                keys = ", ".join(proposal.keys)
                if proposal.obstacle:
                    top.append(comment(f"No index on {keys}: {proposal.obstacle}."))
                else:
                    element(
                        top,
                        "index",
                        f"{proposal.reason}.",
                        {"keys": keys, "unique": "true" if proposal.unique else None},
                    )
            for part in placement.walk():
                if part.embedding and part.embedding.may_have_orphans:
                    orphans = f"{without_only(part.table.name)}_orphans"
                    self._orphans(root, part, part.embedding, collection_name(orphans, taken))

    def _describe(self, placement: Placement) -> str:
        if placement.table.is_view:
            return f"{placement.table.name}: a view, which is not measured."
        size = self.profiler.size(placement.table)
        width = f" of {size.mean_bytes:,} bytes" if size.rows else ""
        return f"{placement.table.name}: {size}{width}. A collection: {placement.why_collection}."

    def _collection(self, root: etree._Element, placement: Placement, name: str, note: str) -> etree._Element:
        return element(root, "collection", note, {"name": name, "table": placement.table.name})

    def _orphans(self, root: etree._Element, part: Placement, embedding: Embedding, name: str) -> None:
        relation, seen = embedding.candidate.relation, embedding.sample.seen
        note = (
            f"For rows of {part.table.name} without a parent in {relation.parent.name}, which cannot be ruled out: "
            f"{seen.nulls + seen.dangling:,} of the {seen.rows:,} that were read."
        )
        top = self._collection(root, part, name, note)
        top.set("where", lacks_parent(self.sql, relation))
        self._content(top, part, "")

    def _content(self, node: etree._Element, placement: Placement, prefix: str) -> list[IndexProposal]:
        """Fills the table's element, and returns the indexes that it and its parts could use."""
        _notes(node, placement.table)
        fields = self._fields(node, placement.table)
        paths = {column: prefix + name for column, name in fields.by_column.items()}
        mixed = {paths[name] for name, each in self.recodings[placement.table.name].items() if each.encoding == EITHER}
        proposals = [
            _unless_mixed(proposal, mixed) for proposal in indexes.proposals(placement, paths, self.has_zero_dates)
        ]
        for relation in placement.references:
            if not any(relation is lookup for lookup in placement.lookups):
                node.append(comment(f"A reference: {relation}; {self.profiler.size(relation.parent)} there."))
        for part in placement.parts:
            assert part.embedding is not None
            proposals += self._part(node, part, part.embedding, fields, prefix)
        counts = Counter(relation.parent.name for relation in placement.lookups)
        for relation in placement.lookups:
            self._lookup(node, relation, fields, is_only=counts[relation.parent.name] == 1)
        return proposals

    def _part(
        self, node: etree._Element, part: Placement, embedding: Embedding, fields: FieldNames, prefix: str
    ) -> list[IndexProposal]:
        candidate, table, bare = embedding.candidate, part.table.name, _without_schema(part.table)
        relation, name = candidate.relation, fields.add(bare, f"{bare}_rows")
        attributes: dict[str, str | None] = {
            "name": name,
            "table": table,
            "on": _on(relation.columns, relation.parent_columns),
        }
        figures = f"{candidate.reason}, by {relation}; {embedding.sample}."
        if (
            candidate.far_side
            and candidate.ref_column
            and candidate.ref_column.name == candidate.ref_column.name.strip()
        ):
            _notes(node, part.table)
            element(
                node, "ref", f"Keys, {candidate.far_side}: {figures}", attributes | {"value": candidate.ref_column.name}
            )
            return [IndexProposal((prefix + name,), "For a reference", is_reference=True)]
        return self._content(element(node, "embed", f"Embedded: {figures}", attributes), part, f"{prefix}{name}.")

    def _lookup(self, node: etree._Element, relation: Relation, fields: FieldNames, is_only: bool) -> None:
        table, size = relation.parent.name, self.profiler.size(relation.parent)
        role = re.sub(r"(?i:_id$|^id_)|(?<=[a-z])I[Dd]$", "", relation.columns[0].name)
        table_name = [_without_schema(relation.parent)] if is_only else []
        name = fields.add(*table_name, role, f"{role}_row")
        note = f"Copied in, and also a collection: {relation}; {size} of at most {size.most_bytes:,} bytes."
        on = _on(relation.parent_columns, relation.columns)
        self._fields(element(node, "embed", note, {"name": name, "table": table, "on": on}), relation.parent)

    def _fields(self, node: etree._Element, table: Table) -> FieldNames:
        fields = FieldNames(table)
        for column, name in fields.by_column.items():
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


def _unless_mixed(proposal: IndexProposal, mixed: set[str]) -> IndexProposal:
    if proposal.unique and not mixed.isdisjoint(proposal.keys):
        reason = f"{proposal.reason}, but not here: one text may be stored in both encodings"
        return replace(proposal, reason=reason, unique=False, is_partial=False)
    return proposal


def _without_schema(table: Table) -> str:
    return table.location[-1] if table.location else table.name


def _on(inner: tuple[Column, ...], outer: tuple[Column, ...]) -> str:
    pairs = zip(inner, outer, strict=True)
    return ", ".join(own.name if own.name == other.name else f"{own.name}={other.name}" for own, other in pairs)
