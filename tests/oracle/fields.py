"""One row's own fields: which there are, under what names, and their values after the rules."""

from dataclasses import dataclass
from decimal import Decimal
from xml.etree.ElementTree import Element

from tests.oracle import rules, values
from tests.oracle.naming import listed, micros_suffix, recased


@dataclass(frozen=True)
class Member:
    """A name in a document. One that is not `stored` can still be a `value` or a `key`."""

    name: str
    value: object
    omit_null: bool = False
    micros_suffix: str | None = None
    stored: bool = True
    column: str | None = None
    field: Element | None = None
    source_text: str | None = None


def id_columns(root):
    """Empty for an ObjectId."""
    chosen = listed(root.element.get("id"))
    return [] if chosen == ["objectid"] else chosen or root.key


def repeated_keys(node):
    if node.parent:
        return [own for own, _ in node.pairs] if node.shape in ("array", "pivot") else []
    return [] if node.orphans_of else id_columns(node)


def declared(node):
    """Each <field>, written or implied, with its column (None for an added one) and whether it is stored."""
    element = node.element
    omitted, chosen = {omit.get("column") for omit in element.findall("omit")}, listed(element.get("columns"))
    added = [field for field in element.findall("field") if {"merge", "calc", "part"} & set(field.attrib)]
    taken = [field for field in element.findall("field") if field not in added]
    hidden = repeated_keys(node) if node.settings["repeat-keys"] == "false" else []
    for name in dict.fromkeys([*chosen, *node.columns, "_part"]):
        written = [field for field in taken if field.get("from", field.get("name")) == name]
        by_default = not chosen and name not in hidden and name != "_part"
        stored = name not in omitted and bool(by_default or written or name in chosen)
        for field in written or [Element("field", name=name)]:
            used = stored or written or name in (element.get("key"), element.get("value"))
            if used and node.settings["booleans"] == "true" and is_flag(node, name) and not field.get("type"):
                field = with_type(field, "bool")
            yield field, name, stored
    yield from ((field, None, True) for field in added)


def name_of(node, field, column):
    return recased(column, node.settings["names"]) if column and not field.get("from") else field.get("name")


def is_flag(node, name):
    return name in node.columns and node.columns[name]["declared"].startswith("tinyint(1)")


def with_type(field, name):
    typed = Element("field", field.attrib, type=name)
    typed.extend(field)
    return typed


def like(node, name, zone):
    """Gives a function that turns text from the mapping into a value of the column's type."""
    if name == "_part":
        return str
    column = node.columns[name]

    def convert(text):
        value = values.read(column, text.encode(), zone)
        places = column["declared"].partition(",")[2].partition(")")[0]
        return value.quantize(Decimal(1).scaleb(-int(places))) if column["type"] == "decimal" else value

    return convert


def source_text(node, row, name):
    """For the types that `type="string"` takes as the source prints them."""
    printed = name in node.columns and node.columns[name]["type"] in ("json", "set", "decimal", "date", "datetime")
    return row.sent[name].decode() if printed and row.sent[name] is not None else None


def of(node, row):
    """The row's members, before `refers`. Raises `Rejected`."""
    numbers = [name for name, column in node.columns.items() if column["type"] in ("int", "decimal")]
    after, members = {f"type of {name}": like(node, name, None)("1") for name in numbers}, []
    for field, column, stored in declared(node):
        zone = values.zone(field.get("timezone")) if field.get("timezone") else node.migration.zone
        name, text = name_of(node, field, column), None
        if column:
            read, text = node.value(row, column, zone), source_text(node, row, column)
            if text is not None and field.get("type") == "string":
                value = rules.apply(field, text, str, zone)
            else:
                value = rules.apply(field, read, like(node, column, zone), zone)
            after[column] = read if field.get("split") else value
            text = text if value is read else None
        else:
            value = rules.added(field, after, zone)
        settings = node.settings | field.attrib
        omit_null = settings["nulls"] == "omit"
        members.append(Member(name, value, omit_null, micros_suffix(settings), stored, column, field, text))
    return members
