"""Documents and the row account, by walking down from each root row."""

import datetime as dt
from collections import Counter, defaultdict
from decimal import Decimal
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

from tests.oracle import rules, values
from tests.oracle.postgres import PostgresDatabase
from tests.oracle.tables import Database

OUTCOMES = MIGRATED, SET_ASIDE, LEFT_OUT, UNREFERENCED = "migrated", "set_aside", "left_out", "unreferenced"


def migrate(server, path):
    """Each collection's documents, without `_id` where that is an ObjectId, and each path's count of each outcome."""
    mapping = ElementTree.parse(path).getroot()
    database = (PostgresDatabase if server.flavour == "postgresql" else Database)(
        server, mapping.findtext("sdb").strip()
    )
    documents, accounts = {}, {}
    roots = [Node(database, mapping, element, None, mapping.get("nulls")) for element in mapping.findall("collection")]
    for root in roots:
        documents[root.name] = [root.document(row) for row in root.rows if root.outcome(row) == MIGRATED]
        for row in root.rows:
            root.visit(row, root.outcome(row))
    # What the documents hold and what they list, before any orphan is looked at.
    plain = [root for root in roots if not root.element.get("group-by")]
    held = {node: node.held() for root in plain for node in root.walk()}
    for root in roots:
        root.account(accounts, held)
    database.connection.close()
    return documents, accounts


def names(text):
    return [name.strip() for name in text.split(",")] if text else []


class Row:
    def __init__(self, position, wanted, sent):
        self.position, self.wanted, self.sent, self.copies = position, wanted, sent, 1
        self.fields, self.rejected, self.outcomes, self.own_outcome = [], False, set(), None


class Node:
    def __init__(self, database, mapping, element, parent, nulls):
        self.element, self.parent, self.table = element, parent, element.get("table")
        self.name = element.get("name", self.table)
        self.path = f"{parent.path}/{self.name}" if parent else self.name
        self.nulls = element.get("nulls", nulls)
        zone = mapping.find("sdb").get("timezone", "UTC")
        self.zone = dt.datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else ZoneInfo(zone)
        self.columns, self.uniques = database.columns(self.table), database.unique_keys(self.table)
        self.key = next((key for key in self.uniques if not any(self.columns[name]["nullable"] for name in key)), [])
        whole = [c for c in mapping.findall("collection") if not c.get("group-by")]
        self.own_collection = next((c for c in whole if c.get("table") == self.table), None)
        order = names(element.get("order-by")) + [
            database.sorted_by(self.columns[name]) for name in self.key or self.columns
        ]
        order += [] if self.key else [database.stored_bytes(name) for name in self.columns]
        found = database.rows(self.table, self.columns, element.get("where"), order)
        self.rows = [Row(position, *row) for position, row in enumerate(found)]
        if element.get("group-by"):
            self.group(database, element.get("group-by"))
        self.blank = Row(None, True, dict.fromkeys(self.columns))
        for row in [*self.rows, *([self.blank] if element.get("as") == "merge" else [])]:
            try:
                row.fields = list(self.fields(row))
            except rules.Rejected:
                row.rejected = True
        if parent:
            self.join(database)
        self.children = [Node(database, mapping, e, self, self.nulls) for e in element if e.tag in ("embed", "ref")]

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def top(self):
        return self.parent.top() if self.parent else self

    def held(self):
        return [row.sent for row in self.rows if row.outcomes & {MIGRATED, SET_ASIDE}]

    def is_held(self, row, held):
        """Whether the collection of this table, or of one that it hangs under, has the row or lists it."""
        tables, node = set(), self
        while node.parent:
            tables, node = tables | {node.table}, node.parent
        twins_before = sum(other.sent == row.sent for other in self.rows[: row.position])
        return any(
            rows.count(row.sent) > twins_before
            for node, rows in held.items()
            if node.table == self.table and node.top().table in tables
            if node.element.tag != "ref" or self.element.tag == "ref"
        )

    def refuses_nulls(self):
        return self.blank.rejected or any(child.refuses_nulls() for child in self.children if child.shape == "merge")

    def group(self, database, name):
        """Of the wanted rows whose values the server takes as equal, the one with the least bytes stands for all."""
        self.columns, self.key = {name: self.columns[name]}, [name]
        equal, leaders = database.matches(self.table, self.table, [(name, name)]), []
        for row in self.rows:
            row.wanted = row.wanted and row.sent[name] is not None
        for row in sorted((row for row in self.rows if row.wanted), key=lambda row: row.sent[name]):
            if leader := next((each for each in leaders if ((each.sent[name],), (row.sent[name],)) in equal), None):
                leader.copies += 1
            else:
                leaders.append(row)
        self.rows = leaders + [row for row in self.rows if not row.wanted]

    def join(self, database):
        grouped = self.parent.element.get("group-by")
        self.pairs = [
            (pair.split("=")[0].strip(), pair.split("=")[-1].strip()) for pair in names(self.element.get("on", grouped))
        ]
        own, others = {own for own, _ in self.pairs}, {other for _, other in self.pairs}
        single = any(own >= set(key) for key in self.uniques)
        self.lookup = single and (self.table != self.parent.table if grouped else others != set(self.parent.key))
        self.shape = self.element.get("as", "object" if single and self.element.tag == "embed" else "array")
        self.inner = self.element.get("join") == "inner"
        by_value, self.by_parent = defaultdict(list), defaultdict(list)
        for row in self.rows:
            by_value[tuple(row.sent[own] for own, _ in self.pairs)].append(row)
        for parent_value, value in database.matches(self.table, self.parent.table, self.pairs):
            self.by_parent[parent_value] += by_value[value]

    def value(self, row, name):
        return values.read(self.columns[name], row.sent[name], self.zone)

    def like(self, name):
        def convert(text):
            value = values.read(self.columns[name], text.encode(), self.zone)
            places = self.columns[name]["declared"].partition(",")[2].partition(")")[0]
            return value.quantize(Decimal(1).scaleb(-int(places))) if self.columns[name]["type"] == "decimal" else value

        return convert

    def declared(self):
        """Each <field>, written or implied, with its column (None for an added one) and whether it is stored."""
        omitted = {omit.get("column") for omit in self.element.findall("omit")}
        added = [field for field in self.element.findall("field") if {"merge", "calc", "part"} & set(field.attrib)]
        for name in self.columns:
            written = [
                f for f in self.element.findall("field") if f not in added and f.get("from", f.get("name")) == name
            ]
            yield from (
                (field, name, name not in omitted) for field in written or [ElementTree.Element("field", name=name)]
            )
        yield from ((field, None, True) for field in added)

    def fields(self, row):
        """(name, value, whether a null is left out)."""
        after = {
            f"type of {name}": self.like(name)("1")
            for name, c in self.columns.items()
            if c["type"] in ("int", "decimal")
        }
        for field, column, stored in self.declared():
            if column:
                value = rules.apply(field, self.value(row, column), self.like(column), self.zone)
                after[column] = self.value(row, column) if field.get("split") else value
            else:
                value = rules.added(field, after, self.zone)
            if stored:
                yield field.get("name"), value, field.get("nulls", self.nulls) == "omit"
                if isinstance(value, dt.datetime) and not field.get("precision"):
                    yield field.get("name") + "_micros", value.microsecond % 1000 or None, True

    def under(self, parent_row):
        """(row, outcome) for this table's rows under one parent."""
        kept, limit = 0, int(self.element.get("limit", len(self.rows)))
        matched = self.by_parent[tuple(parent_row.sent[other] for _, other in self.pairs)]
        for row in sorted(matched, key=lambda row: row.position):
            outcome = LEFT_OUT if kept >= limit else self.outcome(row)
            kept += outcome == MIGRATED
            yield row, outcome

    def outcome(self, row):
        if row.own_outcome is None:
            outcomes = [LEFT_OUT if not row.wanted else SET_ASIDE if row.rejected else MIGRATED]
            for child in self.children:
                if child.inner:
                    outcomes.append(min([LEFT_OUT, *(outcome for _, outcome in child.under(row))], key=OUTCOMES.index))
                elif child.shape == "merge" and child.refuses_nulls():
                    outcomes.append(
                        MIGRATED if any(outcome == MIGRATED for _, outcome in child.under(row)) else SET_ASIDE
                    )
            row.own_outcome = max(outcomes, key=OUTCOMES.index)
        return row.own_outcome

    def id(self, row, collection):
        chosen = names(collection.get("id")) if collection is not None else []
        if chosen == ["objectid"] or not (chosen or self.key):
            return {}
        parts = {}
        for name in chosen or self.key:
            value = self.value(row, name)
            is_odd = value is None or self.columns[name]["micros"] or self.columns[name]["type"] == "set"
            as_text = row.sent[name] is not None and is_odd
            parts[name] = row.sent[name].decode() if as_text else values.storable(value)
        return {"_id": parts if len(parts) > 1 else parts[name]}

    def members(self, row):
        yield from (row or self.blank).fields
        for child in self.children:
            rows = [found for found, outcome in child.under(row) if outcome == MIGRATED] if row else []
            if child.shape == "array":
                yield child.name, values.Verbatim([child.item(found) for found in rows]), False
            elif child.shape == "object":
                [found] = rows or [None]
                yield child.name, found and values.Verbatim(child.item(found)), child.nulls == "omit"
            else:
                [found] = rows or [None]
                mine = {own for own, other in child.pairs if own == other and "int" in child.columns[own]["type"]}
                yield from (member for member in child.members(found) if member[0] not in mine)

    def item(self, row):
        if self.element.tag != "ref":
            return self.document(row)
        column = self.element.get("value")
        return values.storable(self.value(row, column)) if column else self.id(row, self.own_collection)["_id"]

    def document(self, row):
        document = {} if self.parent else self.id(row, self.element)
        for name, value, omit_null in self.members(row):
            *outer, last = name.split(".")
            place = document
            for part in outer:
                place = place.setdefault(part, {})
            if value is not None or not omit_null:
                place[last] = values.storable(value)
        return document

    def visit(self, row, outcome, filtered=False, held=None):
        """Below a row that a `where` keeps out, every row is left out. `held` is given for an orphan and its parts."""
        filtered = filtered or not row.wanted
        row.outcomes.add(LEFT_OUT if filtered else outcome)
        for child in self.children:
            for found, own in child.under(row):
                inherited, parts_held = outcome, None if child.lookup else held
                if child.lookup and outcome == SET_ASIDE and own == MIGRATED:
                    inherited = LEFT_OUT
                elif parts_held and outcome == UNREFERENCED and not child.is_held(found, held):
                    inherited = SET_ASIDE
                child.visit(found, max(inherited, own, key=OUTCOMES.index), filtered, parts_held)

    def account(self, accounts, held):
        if self.parent and not self.lookup:
            parented = {row for rows in self.by_parent.values() for row in rows}
            for row in set(self.rows) - parented:
                outcome = LEFT_OUT if self.inner else UNREFERENCED if self.is_held(row, held) else SET_ASIDE
                self.visit(row, max(outcome, self.outcome(row), key=OUTCOMES.index), held=held)
        counts = Counter(
            min(row.outcomes or {UNREFERENCED}, key=OUTCOMES.index) for row in self.rows for _ in range(row.copies)
        )
        accounts[self.path] = {"source_rows": counts.total(), **{outcome: counts[outcome] for outcome in OUTCOMES}}
        for child in self.children:
            child.account(accounts, held)
