"""From a mapping and a catalog to the layout of each collection."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo

from airflow_rdb2mongo.columns.schema import Column, Kind, Table
from airflow_rdb2mongo.errors import Mistake
from airflow_rdb2mongo.layout.fields import resolve_fields, usable
from airflow_rdb2mongo.layout.links import has_one_parent, resolve_link
from airflow_rdb2mongo.layout.members import check_clashes, resolve_index
from airflow_rdb2mongo.layout.model import Collection, Field, Id, Link, Use
from airflow_rdb2mongo.layout.names import Catalog, Names, match_name
from airflow_rdb2mongo.mapping import model as spec
from airflow_rdb2mongo.mapping import vocabulary


def nodes(mapping: spec.Mapping) -> Iterator[spec.Node]:
    pending: list[spec.Node] = list(mapping.collections)
    for node in pending:
        yield node
        pending += node.children


def resolve(mapping: spec.Mapping, catalog: Catalog) -> tuple[list[Collection], list[Mistake]]:
    """The collections are fit to migrate only where there are no mistakes."""
    names = Names(mapping.file, catalog)
    zone = vocabulary.zone(mapping.timezone or "UTC") or UTC
    own: dict[str, spec.Collection] = {}
    for node in mapping.collections:
        if table := names.known_table(node.table):
            own.setdefault(table.name, node)
    collections = []
    for node in mapping.collections:
        if root := _Resolver(names, zone, own).use(node, node.name, None, shared=False):
            indexes = tuple(resolve_index(index, root, names) for index in node.indexes)
            collections.append(Collection(node.name, root, zone, indexes))
    if mapping.timezone is None and not catalog.is_utc:
        _demand_zone(mapping, collections, names)
    return collections, names.mistakes


@dataclass(frozen=True)
class _Resolver:
    names: Names
    zone: tzinfo
    # The first collection made from each table.
    own: dict[str, spec.Collection]

    def use(self, node: spec.Node, path: str, parent: Table | None, shared: bool) -> Use | None:
        table = self.names.table(node.table, node.line)
        link = None
        if table and parent and isinstance(node, spec.Embed):
            link = resolve_link(node, table, parent, self.names, stands_alone=table.name in self.own)
            shared = shared or not link or link.lookup or not has_one_parent(link, parent)
        children = self._children(node, path, table, shared)
        if table is None:
            return None
        omitted = _omitted(node, table, self.names)
        id_rule, value, fields = self._content(node, table, omitted, link)
        needed = {
            *table.key,
            *(field.column for field in fields),
            *(id_rule.columns if id_rule else ()),
            *([value] if value else ()),
            *(link.columns if link else ()),
            *(column for child in children for column in child.joined.parent_columns),
        }
        columns = tuple(column for column in table.columns if column in needed)
        if not columns:
            self.names.wrong(node.line, f'Every column of "{table.name}" is omitted, and it has no key.')
        if id_rule and not link:
            fields = self._without_id_field(fields, id_rule)
        use = Use(
            path=path,
            line=node.line,
            table=table,
            where=node.where,
            columns=columns,
            omitted=omitted,
            fields=tuple(fields),
            children=children,
            id=id_rule,
            value=value,
            link=link,
            shared=shared,
            cut_on=_cut_on(table, columns, omitted, id_rule if isinstance(node, spec.Collection) else None),
        )
        if isinstance(node, spec.Embed) and not link:
            return None
        if not (link and link.shape == "merge"):
            check_clashes(use, self.names)
        return use

    def _children(self, node: spec.Node, path: str, table: Table | None, shared: bool) -> tuple[Use, ...]:
        children: dict[str, Use] = {}
        for child in node.children:
            # "/" keeps the path of an embed named "a.b" apart from that of "b" inside "a".
            below = f"{path}/{child.name}"
            below += f"#{len(children)}" if below in children or "/" in child.name else ""
            if use := self.use(child, below, table, shared):
                children[below] = use
        return tuple(children.values())

    def _content(
        self, node: spec.Node, table: Table, omitted: frozenset[str], link: Link | None
    ) -> tuple[Id | None, Column | None, list[Field]]:
        if isinstance(node, spec.Embed) and node.is_ref:
            if node.value:
                return None, self.names.column(table, node.value, node.line), []
            # The references must equal the ids in that table's own collection, where it has one.
            return self._id(self.own.get(table.name), table), None, []
        fields = resolve_fields(node, table, omitted, self.names, self.zone)
        if link and link.shape == "merge" and link.by_integer:
            # The parent already has this very value under this name.
            pairs = zip(link.columns, link.parent_columns, strict=True)
            repeated = {own.name for own, other in pairs if own.name == other.name}
            fields = [field for field in fields if field.name not in repeated or field.rules in node.fields]
        return self._id(node, table) if isinstance(node, spec.Collection) else None, None, fields

    def _id(self, node: spec.Collection | None, table: Table) -> Id:
        columns = table.key
        if node and node.id:
            columns = self.names.key_columns(table, node.id, node.line) or columns
        if not columns:
            carried = _carried(node, table, self.names) if node else table.columns
            return Id(carried, (), hashed=True, numbered=True)
        if node and node.object_id:
            return Id(columns, (), hashed=True)
        labels = tuple(c.name if usable(c.name) else c.name.replace(".", "_").replace("$", "_") for c in columns)
        if node and len(set(labels)) < len(labels):
            self.names.wrong(node.line, "The id names a column twice.")
        return Id(columns, labels)

    def _without_id_field(self, fields: list[Field], id_rule: Id) -> list[Field]:
        """A key column that is itself named `_id` is stored once."""

        def is_the_id(field: Field) -> bool:
            plain = not field.rules.clean and all(check.otherwise in ("reject", "fail") for check in field.rules.checks)
            return plain and field.path == ("_id",) and id_rule.columns == (field.column,) and not id_rule.hashed

        return [replace(field, hidden=True) if is_the_id(field) else field for field in fields]


def _omitted(node: spec.Node, table: Table, names: Names) -> frozenset[str]:
    return frozenset(column.name for omit in node.omits if (column := names.column(table, omit.column, omit.line)))


def _carried(node: spec.Node, table: Table, names: Names) -> tuple[Column, ...]:
    everything = [column.name for column in table.columns]
    listed = {match_name(field.column, everything) for field in node.fields} if node.listed_only else set(everything)
    carried = listed - _omitted(node, table, names)
    return tuple(column for column in table.columns if column.name in carried)


def _cut_on(table: Table, read: tuple[Column, ...], omitted: frozenset[str], id_rule: Id | None) -> tuple[Column, ...]:
    """The columns whose ranges are the table's chunks. Rows that share an ObjectId's hash must share a chunk."""
    if table.key:
        return table.key
    candidates = id_rule.columns if id_rule and id_rule.numbered else read
    allowed = [column for column in candidates if column.sortable and column.name not in omitted]
    for index in table.indexes:
        if index.ordered and (leading := table.pick(index.columns)[0]) in allowed:
            return (leading,)
    if id_rule and not id_rule.hashed:
        return id_rule.columns
    return tuple(column for column in allowed if not column.type_name.endswith(("text", "blob")))[:4]


def _demand_zone(mapping: spec.Mapping, collections: list[Collection], names: Names) -> None:
    server = names.catalog.server_zone
    example = server if server[0] in "+-" or "/" in server else "Area/City"
    for collection in collections:
        for use in collection.root.walk():
            stored = [field.column for field in use.fields] + [
                *(use.id.columns if use.id and not use.id.hashed else ()),
                use.value,
            ]
            for column in stored:
                if column and column.kind is Kind.DATETIME:
                    names.wrong(
                        mapping.source.line,
                        f"{use.table.name}.{column.name} holds date-times without a zone, and the server runs in "
                        f"{server}, not UTC. Add the zone that they were written in to <sdb>: "
                        f'timezone="{example}".',
                    )
                    return
