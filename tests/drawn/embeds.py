"""Draw the settings and shapes of one table's element, and of those inside it."""

from copy import deepcopy
from xml.etree.ElementTree import Element, SubElement

STYLES = {
    "names": ["camel", "camel", "pascal", "snake", "keep"],
    "booleans": ["true", "true", "false"],
    "precision": ["ms", "us"],
    "repeat-keys": ["false", "false", "true"],
    "nulls": ["omit", "keep"],
}
NUMBERS = ("INT", "BIGINT UNSIGNED", "DECIMAL(8,3)")
ORDERED = (*NUMBERS, "DOUBLE", "DATETIME(6)", "VARCHAR(20)")


def draw_style(rng, element, chance):
    for name, choices in STYLES.items():
        if rng.random() < chance:
            element.set(name, rng.choice(choices))


def fields_of(element, column):
    return [field for field in element.findall("field") if field.get("from", field.get("name")) == column]


def keep(element, column):
    """Undo whatever keeps the column out of the documents."""
    for omit in element.findall(f"omit[@column='{column}']"):
        element.remove(omit)
    if element.get("columns") and column not in element.get("columns").split(", "):
        element.set("columns", f"{element.get('columns')}, {column}")


def joined(element):
    return [child for child in element if child.tag in ("embed", "ref", "aggregate")]


class Embeds:
    def __init__(self, database):
        self.database, self.rng = database, database.rng

    def table(self, element):
        return self.database.tables[element.get("table")]

    def draw(self, element):
        table = self.table(element)
        if element.tag != "ref":
            draw_style(self.rng, element, 0.15)
            self.draw_fields(element, table)
        for child in joined(element):
            self.draw(child)
            self.draw_neighbours(element, child)
        if element.tag == "embed" and element.get("as") != "merge":
            self.draw_shape(element, table)

    def draw_fields(self, element, table):
        rng = self.rng
        for field in element.findall("field"):
            is_clock = table.columns.get(field.get("from")) == "DATETIME(6)" and not field.get("part")
            if (is_clock or field.get("type") == "date") and rng.random() < 0.4:
                field.set("timezone", rng.choice(["Europe/Berlin", "+05:45", "UTC"]))
            if is_clock and rng.random() < 0.3:
                field.set("precision", "us")
            if field.get("name") == field.get("from") and rng.random() < 0.6:
                del field.attrib["from"]
        if table.refers_to:
            field = SubElement(element, "field", name=table.pointer, refers=table.refers_to.name)
            # A row's own document cannot depend on whether another of its collection has one.
            action = rng.choice([None, None, "null", "default", "null" if table.refers_to.name == "t" else "reject"])
            field.attrib |= {"else": action} if action else {}
            if action == "default":
                field.set("default", table.keys[table.refers_to.key][0][-1].strip("'"))
            if rng.random() < 0.2:
                field.set("on", "id")
        if rng.random() < 0.25 and (table.keyed or not table.parent):  # Without a key, all columns order rows.
            omitted = {omit.get("column") for omit in element.findall("omit")}
            usable = [name for name in ["id", *table.columns, *table.pointers] if name not in omitted]
            element.set("columns", ", ".join(rng.sample(usable, rng.randint(1, min(3, len(usable))))) if usable else "")

    def draw_neighbours(self, parent, child):
        """A condition, an aggregate of the same rows, or a sibling of the same name."""
        rng, flag = self.rng, self.table(parent).flag
        added = [self.aggregate(child, number) for number in range(rng.choice([0, 0, 0, 1, 1, 2]))]
        for element in [child, *added]:
            if rng.random() < 0.25:
                column = rng.choice(list(self.table(parent).columns))
                element.set("when", rng.choice([flag, f"NOT {flag}", f"{column} IS NOT NULL"]))
        if child.get("as") != "merge" and rng.random() < 0.15:
            twin = self.aggregate(child, 0) if rng.random() < 0.4 else deepcopy(child)
            for element in twin.iter():
                element.attrib.pop("orphans", None)
            for element, condition in [(child, flag), (twin, f"NOT {flag}")]:
                element.attrib |= {"name": f"{child.get('table')}_either", "when": condition}
            added.append(twin)
        for element in added:
            parent.insert(rng.randint(0, len(parent)), element)

    def aggregate(self, like, number):
        rng, table = self.rng, self.table(like)
        calcs = ["COUNT(*)", f"COUNT(DISTINCT {table.label})", f"SUM(CASE WHEN {table.flag} THEN 1.5 ELSE 2 END)"]
        for name, kind in table.columns.items():
            calcs += [f"MIN({name})", f"MAX({name})"] if kind in ORDERED else []
            calcs += [f"SUM({name})", f"AVG({name})", f"SUM(DISTINCT {name} * 0.5)"] if kind in NUMBERS else []
        name = f"{table.name}_total{number}"
        element = Element("aggregate", name=name, table=table.name, on=like.get("on"), calc=rng.choice(calcs))
        if rng.random() < 0.3:
            element.set("where", table.flag)
        return element

    def draw_shape(self, element, table):
        rng, database, needed = self.rng, self.database, []
        can_own = table.keyed or not database.followed  # Sync cannot follow a root table without a key.
        if can_own and not table.lookup and not element.get("join") and rng.random() < 0.35:
            element.set("orphans", f"{table.name}_lost")
        merges = element.findall("embed[@as='merge']")
        if not table.lookup and rng.random() < 0.35:
            giver = rng.choice(merges) if merges and rng.random() < 0.7 else element
            keys = [self.table(giver).label] * 4 + [
                name
                for name, kind in self.table(giver).columns.items()
                if kind in ("INT", "DECIMAL(8,3)", "DATE") and not fields_of(giver, name)
            ]
            element.attrib |= {"as": "pivot", "key": rng.choice(keys + ["id"] * (giver is element))}
            keep(giver, element.get("key"))
            needed.append(giver)
        if rng.random() < (0.6 if needed else 0.25):
            needed.append(self.draw_value(element))
            self.keep_only(element, needed)

    def draw_value(self, element):
        """Gives the element that the value comes from."""
        rng = self.rng
        giver = rng.choice([element, *joined(element)])
        if giver is not element and giver.get("as") != "merge":
            giver.set("name", giver.get("name", f"{giver.get('table')}_inner"))
            element.set("value", giver.get("name"))
            if giver.tag == "aggregate" or giver.get("value"):
                element.set("precision", "ms")
                for each in giver.iterfind(".//*[@precision]"):
                    each.set("precision", "ms")
                giver.attrib.pop("precision", None)
            return giver
        table = self.table(giver)
        columns = [*table.columns, *[table.pointer] * 3 * bool(table.refers_to)]
        column = rng.choice([name for name in columns if name != element.get("key")])
        keep(giver, column)
        written = [field for field in fields_of(giver, column) if not field.get("part")]
        by_name = written and written[0].get("from") and rng.random() < 0.5
        element.set("value", written[0].get("name") if by_name else column)
        if element.get("as", "object" if self.table(element).lookup else "array") != "object":
            giver.set("precision", "ms")
            for field in written:
                field.attrib.pop("precision", None)
        return giver

    def keep_only(self, element, needed):
        """Beside a `value`, a table that gives nothing can only be an inner join."""
        for child in joined(element):
            shares_name = child.get("name") and child.get("name") == element.get("value")
            if child in needed and child.get("as") == "merge":
                self.keep_only(child, [])
            elif child not in needed and (child.get("join") != "inner" or shares_name):
                element.remove(child)
            elif child not in needed:
                self.keep_only(child, [])
                if child.get("value") or child.get("key"):
                    child.attrib = {name: text for name, text in child.items() if name not in ("as", "key", "value")}
