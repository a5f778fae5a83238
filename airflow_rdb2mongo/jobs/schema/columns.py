"""The table of where each source column went."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.jobs.schema.forms import WHOLE_ROWS, Form, Origin
from airflow_rdb2mongo.layout.model import Collection, TableNode


class Place(NamedTuple):
    """`field` is empty where the column is not stored, and `column` where the row is about a whole table."""

    table: str
    column: str = ""
    source_type: str = ""
    collection: str = ""
    field: str = ""
    bson_types: str = ""
    note: str = ""


def places(described: Sequence[tuple[Collection, Form]], all_tables: Iterable[str]) -> list[Place]:
    """By table, in the order of its columns."""
    found: dict[str, dict[str, list[Place]]] = defaultdict(lambda: defaultdict(list))
    for collection, form in described:
        stored: dict[tuple[str, str], list[tuple[str, str, str]]] = defaultdict(list)
        for origin, field, held in _fields(form, ""):
            stored[origin.path, origin.column].append((field, _types(held), origin.how))
        for node in collection.root.walk():
            table, name = node.table.name, collection.stored_in or collection.name
            for column in node.table.columns:
                ends = stored[node.path, column.name] or [("", "", _why_not(node, column))]
                found[table][column.name] += [Place(table, column.name, column.type_name, name, *end) for end in ends]
            for end in stored[node.path, WHOLE_ROWS] if node.total else ():
                found[table][WHOLE_ROWS].append(Place(table, WHOLE_ROWS, "", name, *end))
    for table in all_tables:
        if table not in found:
            found[table][""] = [Place(table, note="in no collection")]
    listed = (place for _, columns in sorted(found.items()) for own in columns.values() for place in _telling(own))
    return list(dict.fromkeys(listed))


def _telling(own: list[Place]) -> list[Place]:
    """Where a collection stores a column, its other uses of the table, such as a count, need no row."""
    storing = {place.collection for place in own if place.field}
    return [place for place in own if place.field or place.collection not in storing]


def _fields(form: Form, path: str) -> Iterator[tuple[Origin, str, Form]]:
    """In a path, `[]` stands for each element of an array, and `*` for each key of a pivot."""
    yield from ((origin, path, form) for origin in form.origins)
    if form.items:
        yield from _fields(form.items, f"{path}[]")
    for record in form.records:
        for name, inner in [*record.fields.items(), *([("*", record.others)] if record.others else [])]:
            yield from _fields(inner, f"{path}.{name}" if path else name)


def _types(form: Form) -> str:
    return " | ".join([*(["any"] if form.is_any else form.bson_types), *(["absent"] if form.is_optional else [])])


def _why_not(node: TableNode, column: Column) -> str:
    where = f' in "{node.path}"' if node.link else ""
    joining = [*(node.link.columns if node.link else ()), *(c for e in node.children for c in e.joined.parent_columns)]
    if column in joining:
        return f"only joins the tables{where}"
    return f"omitted{where}" if column.name in node.omitted else f"not stored{where}"
