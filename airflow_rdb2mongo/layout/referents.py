"""`refers`: join a field's column to the collection that it names, cut down to what decides that one's documents."""

from collections.abc import Callable
from dataclasses import replace

from airflow_rdb2mongo.columns.schema import INTEGERS, Column
from airflow_rdb2mongo.errors import did_you_mean
from airflow_rdb2mongo.layout.homes import cut_down, refers_rejects
from airflow_rdb2mongo.layout.model import Field, Link, TableNode
from airflow_rdb2mongo.layout.names import Names
from airflow_rdb2mongo.mapping import model as spec
from airflow_rdb2mongo.mapping.part_names import text_of


def referred(mapping: spec.Mapping, name: str, part: str | None) -> list[spec.Collection]:
    """Of a collection in parts, the referring collection's own part."""
    named = [each for each in mapping.collections if name == (each.stored_in or each.name)]
    return [each for each in named if each.part == part] or named


class Referents:
    def __init__(self, mapping: spec.Mapping, root_of: Callable[[spec.Collection], TableNode | None], names: Names):
        self._mapping, self._root_of, self._names = mapping, root_of, names

    def attached(self, node: TableNode, part: str | None, through: tuple[str, ...] = ()) -> TableNode:
        """`through` are the collections that led here. In those, only a `refers` that can set a row aside matters."""

        def each(nodes: tuple[TableNode, ...]) -> tuple[TableNode, ...]:
            return tuple(self.attached(other, part, through) for other in nodes)

        fields = tuple(
            replace(field, referent=self._referent(node, field, part, through))
            if field.rules.refers and (refers_rejects(field) or not through)
            else field
            for field in node.fields
        )
        return replace(
            node, fields=fields, children=each(node.children), homes=each(node.homes), targets=each(node.targets)
        )

    def _referent(self, node: TableNode, field: Field, part: str | None, through: tuple[str, ...]) -> TableNode | None:
        assert field.rules.refers is not None and field.column is not None
        name, line, names = field.rules.refers.collection, field.rules.line, self._names
        found = referred(self._mapping, name, part)
        if not found:
            known = {each.stored_in or each.name for each in self._mapping.collections}
            names.wrong(line, f'refers="{name}" names no <collection> of this mapping.{did_you_mean(name, known)}')
        elif text_of(found[0].name) is not None and found[0].part != part:
            names.wrong(
                line,
                f'"{name}" is in parts, and refers="{name}" looks only in the part of the same name, which it lacks. '
                "Give both collections a table for each part, or remove refers=.",
            )
        elif found[0].group_by:
            names.wrong(line, f'"{name}" has a document for each group, not for each row. Remove refers=.')
        elif name in through:
            names.wrong(
                line,
                f'Through refers="{name}", a row that is set aside could set others aside without end. '
                'Use else="null", or remove else=.',
            )
        elif (root := self._root_of(found[0])) and (link := self._link(node, field, root)):
            referent = cut_down(replace(root, link=link, shared=True), f"{node.path}/${field.name}/", [], [])
            return self.attached(referent, found[0].part, (*through, name))
        return None

    def _link(self, node: TableNode, field: Field, root: TableNode) -> Link | None:
        assert field.column is not None and field.rules.refers is not None and root.id is not None
        line, refers = field.rules.line, field.rules.refers
        name = refers.on or _matched_column(node, field.column, root)
        if name is None or root.id.numbered:
            cure = 'Give its <collection> an id="..."' if root.id.numbered else 'Add on="..." for the column to match'
            self._names.wrong(line, f'"{refers.collection}" has no key of one column. {cure}, or use a <ref>.')
            return None
        own = self._names.key_columns(node.table, [field.column.name], line)
        if not (columns := self._names.key_columns(root.table, [name], line)) or not own:
            return None
        return Link(field.path, columns, own, "object", False, None, (), False, lookup=True, is_pointer=True)


def _matched_column(node: TableNode, column: Column, root: TableNode) -> str | None:
    assert root.id is not None
    for key in node.table.foreign_keys:
        if key.table == root.table.name and [own for own, _ in key.pairs] == [column.name]:
            return key.pairs[0][1]
    stored = tuple(each for each in root.id.columns if type(each) is Column)
    candidates = [columns[0] for columns in (root.table.key, stored) if len(columns) == 1]
    alike = [each for each in candidates if (each.kind in INTEGERS) == (column.kind in INTEGERS)]
    return next((each.name for each in alike + candidates), None)
