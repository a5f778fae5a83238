"""The form of a collection's documents, from its layout. It follows `phases.nest`, which builds them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.jobs.schema.forms import ABSENT, ANY, NOTHING, NULL, Form, Origin, array_of, of, record_of, union
from airflow_rdb2mongo.jobs.schema.values import Values
from airflow_rdb2mongo.layout.model import Collection, Field, TableNode
from airflow_rdb2mongo.sources.server_state import ServerState

# A document's fields, in order: each one's path and form.
Members: TypeAlias = list[tuple[tuple[str, ...], Form]]


def describe(collection: Collection, server: ServerState) -> Form:
    root, describer = collection.root, _Describer(Values(server, collection.zone))
    return _record([(("_id",), describer.id(root)), *describer.members(root, blank=False)])


@dataclass(frozen=True)
class _Describer:
    values: Values

    def id(self, node: TableNode) -> Form:
        rule = node.id
        assert rule is not None
        if rule.hashed:
            return of("objectId").made_from(_origin(node, column, "hashed") for column in rule.columns)
        forms = [self.values.of_key(column, rule.type).made_from([_origin(node, column)]) for column in rule.columns]
        return forms[0] if len(forms) == 1 else record_of(dict(zip(rule.names, forms, strict=True)))

    def members(self, node: TableNode, blank: bool) -> Members:
        """With `blank`, the node is merged into its parent and may have no row."""
        found = list(self._own(node, blank))
        for child in node.children:
            found += self._embedded(child, may_lack=blank or not child.joined.inner)
        return found

    def _own(self, node: TableNode, blank: bool) -> Iterator[tuple[tuple[str, ...], Form]]:
        for field, form in zip(node.fields, self.values.of_fields(node.fields, blank), strict=True):
            if field.hidden:
                continue
            if node.functions:  # A function may change, rename or drop any field.
                yield field.path[:1], (ANY | ABSENT).made_from(_origins(node, field, "through <python>"))
                continue
            if field.rules.omit_nulls and "null" in form.types:
                form = form.without(NULL) | ABSENT
            yield field.path, form.made_from(_origins(node, field))
            if field.has_micros:
                micros = of("int", "absent").made_from(_origins(node, field, "microseconds"))
                yield node.style.micros_path(field.path), micros

    def _embedded(self, node: TableNode, may_lack: bool) -> Members:
        link = node.joined
        if link.traits.is_merged:
            return self.members(node, may_lack)
        item = self._item(node)
        if link.traits.is_array:
            return [(link.name, array_of(item))]
        return [(link.name, item | ((ABSENT if link.omit_null else NULL) if may_lack else NOTHING))]

    def _item(self, node: TableNode) -> Form:
        """What one embedded row gives."""
        if not node.is_ref:
            return _record(self.members(node, blank=False))
        if (column := node.value) is None:
            return self.id(node)
        form = self.values.of_key(column) if column.holds_micros else self.values.of_column(column)
        return form.made_from([_origin(node, column)])


def _record(members: Members) -> Form:
    """Dotted names make a sub-document."""
    by_name: dict[str, Members] = {}
    for path, form in members:
        by_name.setdefault(path[0], []).append((path[1:], form))
    fields = {}
    for name, inner in by_name.items():
        deeper = [(path, form) for path, form in inner if path]
        fields[name] = union([*(form for path, form in inner if not path), *([_record(deeper)] if deeper else [])])
    return record_of(fields)


def _origin(node: TableNode, column: Column, how: str = "") -> Origin:
    return Origin(node.path, node.table.name, column.name, how)


def _origins(node: TableNode, field: Field, how: str = "") -> Iterator[Origin]:
    if field.column:
        yield _origin(node, field.column, how or ("" if field.rules.keeps_values else "after its rules"))
    for _, at in field.inputs:
        yield from _origins(node, node.fields[at], how or f"used by {field.rules.origin}")
