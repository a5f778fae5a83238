"""Write the `<field>` elements of a table: for names, encodings, references and numbers that are no booleans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lxml import etree

from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.jobs.init import search_indexes, words
from airflow_rdb2mongo.jobs.init.elements import comment, element
from airflow_rdb2mongo.jobs.init.encodings import Recoding
from airflow_rdb2mongo.jobs.init.naming import FieldNames, role
from airflow_rdb2mongo.jobs.init.placement import Placement
from airflow_rdb2mongo.jobs.init.references import Resolution, resolution
from airflow_rdb2mongo.jobs.init.survey import Survey
from airflow_rdb2mongo.mapping.style import Style
from airflow_rdb2mongo.sources import contents


@dataclass(frozen=True)
class Fields:
    """By column: `spelled` are those with a `<field>`, and `beside` has the field with the `_id` that it refers to."""

    names: FieldNames
    spelled: set[str]
    beside: dict[str, str]


@dataclass(frozen=True)
class FieldWriter:
    survey: Survey
    # By table: its collection's name, and its columns' recodings.
    collections: Mapping[str, str]
    recodings: Mapping[str, Mapping[str, Recoding]]
    _numbers: dict[str, dict[str, str]] = field(default_factory=dict)

    def write(self, node: etree._Element, placement: Placement, style: Style, only: Sequence[Column] = ()) -> Fields:
        table = placement.table
        fields = Fields(FieldNames(table, style), set(), {})
        resolutions = {} if only else self.resolutions(placement)
        numbers = self._numbers_among_flags(placement) if style.booleans else {}
        repeated = self._keys_to_repeat(placement) if node.tag == "collection" and not style.repeat_keys else {}
        for column in only or table.columns:
            name, recoding = fields.names.by_column[column.name], self.recodings[table.name].get(column.name)
            notes, attributes = [recoding.note] if recoding else [], dict[str, str | None]()
            if name != style.recased(column.name):
                notes.append("MongoDB cannot use this column's name here.")
                attributes |= {"name": name, "from": column.name}
            if recoding and recoding.encoding:
                attributes["encoding"] = recoding.encoding
            if column.name in numbers:
                notes.append(f"{column.name} stays a number: {numbers[column.name]}.")
                attributes["type"] = "int"
            if column in repeated:
                notes.append(f"{column.name} is in _id too, {repeated[column]}.")
                attributes.setdefault("name", column.name)
            found = resolutions.get(column)
            if found and found.in_place:
                notes.append(_why(found))
                attributes |= self._refers(found)
            node.extend(map(comment, notes))
            if attributes or (found and found.relation.parent.key):
                element(node, "field", "", {"name": column.name} | attributes)
                fields.spelled.add(column.name)
            if found and not found.in_place:
                fields.beside[column.name] = name = fields.names.add(f"{role(column.name)}_ref")
                self._beside(node, name, found)
        return fields

    def _beside(self, node: etree._Element, name: str, found: Resolution) -> None:
        [own], [other], parent = found.relation.columns, found.relation.parent_columns, found.relation.parent
        if parent.key:
            element(node, "field", _why(found), {"name": name, "from": own.name} | self._refers(found))
        else:  # Only a <ref> makes the ObjectId of a row without a key.
            on = f"{other.name}={own.name}"
            element(node, "ref", _why(found), {"name": name, "table": parent.name, "on": on, "as": "object"})

    def resolutions(self, placement: Placement) -> dict[Column, Resolution]:
        """A column with two foreign keys stays as it is."""
        columns = [column for relation in placement.relations for column in relation.columns]
        found = (resolution(each, self.survey) for each in placement.references if columns.count(each.columns[0]) == 1)
        return {each.relation.columns[0]: each for each in found if each}

    def _keys_to_repeat(self, placement: Placement) -> dict[Column, str]:
        """Each with the reason."""
        key, indexes = placement.table.key, search_indexes.in_source(placement, self.survey)
        indexed = {column: "but needs an index of its own" for index in indexes for column in index.columns}
        timed = {column: "but as text, to keep its microseconds" for column in key if column.holds_micros}
        return {column: why for column, why in (indexed | timed).items() if column in key}

    def _refers(self, found: Resolution) -> dict[str, str | None]:
        relation = found.relation
        on = None if relation.parent_columns == relation.parent.key else relation.parent_columns[0].name
        return {"refers": self.collections[relation.parent.name], "on": on}

    def _numbers_among_flags(self, placement: Placement) -> dict[str, str]:
        """Each TINYINT(1) that must not become a bool, with the reason."""
        table = placement.table
        if table.name not in self._numbers:
            keys = {*table.key, *(column for each in placement.relations for column in each.columns)}
            keys |= {column for each in placement.referrers for column in each.parent_columns}
            reasons, unsure = {}, []
            for column in (column for column in table.columns if column.is_flag):
                named = self.survey.lexicon.words(column.name)
                if column in keys:
                    reasons[column.name] = "it is a key"
                elif named[-1] in words.COUNTS and named[0] not in words.QUESTIONS:
                    reasons[column.name] = "by its name it is no yes or no"
                else:
                    unsure.append(column)
            conditions = [contents.is_no_flag(self.survey.source.sql, column) for column in unsure]
            for column, has_others in zip(unsure, self.survey.any_row(placement, conditions), strict=True):
                if has_others:
                    reasons[column.name] = "it holds other values than 0 and 1"
            self._numbers[table.name] = reasons
        return self._numbers[table.name]


def _why(found: Resolution) -> str:
    return f"The _id of its row in {found.relation.parent.name}, {found.why}."
