"""Write what is inside a collection: its fields, the tables embedded in it, and the rows that are copied in."""

from collections import Counter
from dataclasses import dataclass, field, replace

from lxml import etree

from airflow_rdb2mongo.columns.schema import Column, Part, Table
from airflow_rdb2mongo.jobs.init import indexes, search_indexes, shapes
from airflow_rdb2mongo.jobs.init.elements import comment, element
from airflow_rdb2mongo.jobs.init.encodings import EITHER
from airflow_rdb2mongo.jobs.init.fields import Fields, FieldWriter
from airflow_rdb2mongo.jobs.init.indexes import IndexProposal
from airflow_rdb2mongo.jobs.init.naming import FieldNames, collection_name, name_inside, plural_name, role
from airflow_rdb2mongo.jobs.init.placement import Embedding, Placement
from airflow_rdb2mongo.jobs.init.polymorphic import Polymorphic, polymorphic_references
from airflow_rdb2mongo.jobs.init.relations import Relation
from airflow_rdb2mongo.jobs.init.shapes import Pivot
from airflow_rdb2mongo.jobs.init.survey import Survey
from airflow_rdb2mongo.jobs.init.words import ADDRESSES
from airflow_rdb2mongo.layout.fields import usable
from airflow_rdb2mongo.mapping.style import Style
from airflow_rdb2mongo.sources.table_names import ONLY

_Node = etree._Element


@dataclass(frozen=True)
class ContentWriter:
    survey: Survey
    fields: FieldWriter
    style: Style
    # The names of the collections so far.
    taken: set[str]
    is_flat: bool
    # What the collection's pattern spells out of its tables' numbers. Each `*` inside stands for the rest.
    lead: str | None = None
    # Those written so far that need a collection for their other rows.
    pivots: list[tuple[Placement, Pivot]] = field(default_factory=list)

    def write(self, node: _Node, placement: Placement, prefix: str) -> list[IndexProposal]:
        """Fills the table's element, and returns the indexes that it and its parts could use."""
        table = placement.table
        _notes(node, table)
        fields = self.fields.write(node, placement, self.style)
        if placement.family and not (table.key or placement.embedding):
            element(node, "field", "", {"name": fields.names.add("part"), "from": Part.name})
        paths = self._paths(placement, fields, prefix)
        proposals = self._indexes(placement, paths, {name: prefix + at for name, at in fields.beside.items()})
        for relation in placement.references:
            if relation not in placement.lookups:
                node.append(comment(f"A reference: {relation}; {self.survey.profiler.size(relation.parent)} there."))
        for part in placement.parts:
            assert part.embedding is not None
            proposals += self._part(node, part, part.embedding, fields.names, prefix)
        counts = Counter(relation.parent.name for relation in placement.lookups)
        for relation in placement.lookups:
            self._lookup(node, relation, fields.names, is_only=counts[relation.parent.name] == 1)
        for found in polymorphic_references(placement, self.survey):
            if found.targets:
                columns = (found.kind, found.key)
                proposals.append(indexes.for_reference(columns, tuple(paths[column.name] for column in columns)))
            if found.targets and not self.is_flat:
                self._polymorphic(node, found, fields.names)
        return proposals

    def _paths(self, placement: Placement, fields: Fields, prefix: str) -> dict[str, str]:
        """Where each column's value is in the documents."""
        paths = {column: prefix + name for column, name in fields.names.by_column.items()}
        key = placement.table.key
        for column in () if self.style.repeat_keys or placement.embedding else key:
            if column.name not in fields.spelled:
                name = self.style.recased(column.name)
                inside = name if usable(name) else name.replace(".", "_").replace("$", "_")
                paths[column.name] = f"_id.{inside}" if len(key) > 1 or placement.family else "_id"
        return paths

    def _indexes(self, placement: Placement, paths: dict[str, str], beside: dict[str, str]) -> list[IndexProposal]:
        joined = placement.embedding.candidate.relation.columns if placement.embedding else ()
        own = {name: path for name, path in paths.items() if all(column.name != name for column in joined)}
        found = [
            *indexes.proposals(placement, paths, beside, self.survey.is_mysql),
            *search_indexes.proposals(placement, own, self.survey),
        ]
        recodings = self.fields.recodings[placement.table.name]
        mixed = {paths[name] for name, each in recodings.items() if each.encoding == EITHER}
        recoded = {paths[name] for name, each in recodings.items() if each.encoding}
        return [_unless_recoded(each, recoded if each.kind == "caseless" else mixed) for each in found]

    def _part(
        self, node: _Node, part: Placement, embedding: Embedding, names: FieldNames, prefix: str
    ) -> list[IndexProposal]:
        candidate, relation = embedding.candidate, embedding.candidate.relation
        note = f"Embedded: {candidate.reason}, by {relation}; {embedding.sample}."
        listed = candidate.listed_column
        if listed and shapes.can_stand_alone(listed):
            resolution = self.fields.resolutions(part).get(listed)
            if not resolution or resolution.in_place:
                return [self._values(node, part, embedding, listed, names, prefix)]
        if rest := candidate.far_side and _unlinked(relation, candidate.far_side):
            note += f" Not an array of keys, to keep {rest}."
        pivot, bare = shapes.pivot_of(part, relation, self.survey), _without_schema(part)
        parent = _without_schema(self.survey.placements[relation.parent.name])
        short = name_inside(bare, parent, self.survey.lexicon)
        if isinstance(pivot, Pivot):
            inner = self._embed(node, part, embedding, names.add(short, bare, f"{bare}_rows"), f"{note} {pivot.note}")
            self._pivot(inner, part, relation, pivot)
            if any(map(self.survey.profiler.changes_unlogged, part.tables)):
                note = f"{pivot.other_rows} They stay here, where sync follows ON DELETE by key."
                other = self._embed(node, part, embedding, names.add(f"{inner.get('name')}_other"), note)
                other.set("where", pivot.elsewhere)
                self.fields.write(other, part, self.style)
            else:
                self.pivots.append((part, pivot))
            return []
        liked = [] if self.style.names == "keep" else [short if relation.is_one_to_one else plural_name(short)]
        name = names.add(*liked, bare, f"{bare}_rows")
        inner = self._embed(node, part, embedding, name, f"{note} {pivot}".strip())
        date = candidate.dated_by
        if date and date.name.isidentifier() and not relation.is_one_to_one:
            inner.set("order-by", date.name)
        return self.write(inner, part, f"{prefix}{name}.")

    def _embed(self, node: _Node, part: Placement, embedding: Embedding, name: str, note: str) -> _Node:
        relation, seen = embedding.candidate.relation, embedding.sample.seen
        table = part.family.pattern(self.lead) if part.family else part.table.name
        attributes = {"name": name, "table": table, "on": _on(relation.columns, relation.parent_columns)}
        # Nothing is known of a family's next table.
        if embedding.may_have_orphans or part.family:
            attributes["orphans"] = collection_name(f"{part.name}_orphans", self.taken)
            note += f" Rows without a parent cannot be ruled out (seen: {seen.nulls + seen.dangling:,})."
        return element(node, "embed", note, attributes)

    def _pivot(self, node: _Node, part: Placement, relation: Relation, pivot: Pivot) -> None:
        _notes(node, part.table)
        fields = self.fields.write(node, part, self.style)
        names = fields.names.by_column
        node.attrib.update({"as": "pivot", "key": names[pivot.key.name]})
        if pivot.value and not fields.beside:
            node.set("value", names[pivot.value.name])
        elif self.style.repeat_keys and shapes.has_exact_join(relation):
            node.set("repeat-keys", "false")
        node.set("where", pivot.where)

    def _values(
        self, node: _Node, part: Placement, embedding: Embedding, listed: Column, names: FieldNames, prefix: str
    ) -> IndexProposal:
        far_side, label = embedding.candidate.far_side, shapes.label_of(embedding.candidate, self.survey)
        assert far_side is not None
        what = f"Each {label.name}, which is unique in {far_side.parent.name}" if label else "Each key"
        note = f"{what}: {far_side}. A link table, by {embedding.candidate.relation}; {embedding.sample}."
        bare = _without_schema(part)
        name = names.add(plural_name(role(listed.name) if label else listed.name), bare, f"{bare}_rows")
        inner = self._embed(node, part, embedding, name, note)
        _notes(inner, part.table)
        stored = self.fields.write(inner, part, self.style).names.by_column[listed.name]
        if label:
            on = _on(far_side.parent_columns, far_side.columns)
            merged = element(inner, "embed", "", {"table": far_side.parent.name, "on": on, "as": "merge"})
            stored = self._copy(merged, far_side.parent, (label,)).by_column[label.name]
        inner.set("value", stored)
        return indexes.for_reference((), (prefix + name,))

    def _lookup(self, node: _Node, relation: Relation, names: FieldNames, is_only: bool) -> None:
        lookup, size = self.survey.placements[relation.parent.name], self.survey.profiler.size(relation.parent)
        own = role(relation.columns[0].name)
        table_name = [_without_schema(lookup)] if is_only else []
        # The role is what the application calls it, and is not in the plural.
        by_role = self.style.names != "keep" or self.survey.lexicon.noun(lookup.table.name) in ADDRESSES
        choices = [own, *table_name] if by_role else [*table_name, own]
        note = f"Copied in, and also a collection: {relation}; {size} of at most {size.most_bytes:,} bytes."
        if self.survey.lexicon.noun(lookup.table.name) in ADDRESSES:
            note += " That collection keeps the addresses that nobody has."
        on = _on(relation.parent_columns, relation.columns)
        attributes = {"name": names.add(*choices, f"{own}_row"), "table": lookup.table.name, "on": on}
        inner = element(node, "embed", note, attributes)
        inner_names = self.fields.write(inner, lookup, self.style).names
        for each in lookup.lookups:
            self._lookup(inner, each, inner_names, is_only=False)

    def _polymorphic(self, node: _Node, found: Polymorphic, names: FieldNames) -> None:
        own = role(found.key.name)
        name = names.add(own, f"{own}_row")
        node.append(comment(f"{found.kind.name} says which table {found.key.name} refers to. Any other has no {name}."))
        for target in found.targets:
            relation = target.relation
            if self.survey.profiler.changes_unlogged(relation.parent):
                node.append(comment(f"Not copied, as sync could not follow its ON DELETE by key: {relation}."))
                continue
            on = _on(relation.parent_columns, relation.columns)
            attributes = {"name": name, "table": relation.parent.name, "on": on, "when": target.when}
            self._copy(element(node, "embed", f"{relation}.", attributes), relation.parent, target.shown)

    def _copy(self, node: _Node, table: Table, columns: tuple[Column, ...]) -> FieldNames:
        node.set("columns", ", ".join(column.name for column in columns))
        return self.fields.write(node, self.survey.placements[table.name], self.style, only=columns).names


def _notes(node: _Node, table: Table) -> None:
    if table.name.startswith(ONLY):
        node.append(comment(f"{table.name} gives that table's own rows, not those of the tables that inherit from it."))
    node.extend(map(comment, table.notes))


def _unlinked(*sides: Relation) -> str:
    """A link table's other columns."""
    linking = {column for side in sides for column in side.columns}
    return ", ".join(column.name for column in sides[0].child.columns if column not in linking)


def _unless_recoded(proposal: IndexProposal, recoded: set[str]) -> IndexProposal:
    if proposal.unique and not recoded.isdisjoint(proposal.keys):
        reason = f"{proposal.reason}, but not unique here: the source compares its text in another encoding"
        return replace(proposal, reason=reason, unique=False, is_partial=False)
    return proposal


def _without_schema(placement: Placement) -> str:
    table = placement.table
    if placement.family:
        return placement.name.removeprefix(f"{table.location[0]}.") if table.location else placement.name
    return table.location[-1] if table.location else table.name


def _on(inner: tuple[Column, ...], outer: tuple[Column, ...]) -> str:
    pairs = zip(inner, outer, strict=True)
    return ", ".join(own.name if own.name == other.name else f"{own.name}={other.name}" for own, other in pairs)
