"""Each place where the mapping uses a table: its rows, which parent each has, and what becomes of it."""

from collections import defaultdict
from functools import cached_property

from tests.oracle import documents, fields, references, rules, values
from tests.oracle.naming import listed, recased
from tests.oracle.outcomes import LEFT_OUT, MIGRATED, SET_ASIDE, best, worst

JOINED = ("embed", "ref", "aggregate")


class Row:
    """`met` has those of its table's conditions that it meets. `sent` has the source's bytes for each column."""

    def __init__(self, position, met, sent):
        self.position, self.met, self.sent = position, met, sent
        self.wanted, self.copies, self.own_outcome = True, 1, None


class Node:
    def __init__(self, migration, element, parent, inherited, orphans_of=None):
        self.migration, self.element, self.parent, self.orphans_of = migration, element, parent, orphans_of
        self.database, self.table = migration.database, element.get("table")
        self.settings = {name: element.get(name, outer) for name, outer in inherited.items()}
        self.name = element.get("name", recased(self.table, inherited["names"]) if parent else self.table)
        self.part, self.is_of_part = parent.part if parent else element.get("part"), bool(element.get("of-part"))
        self.path = self.own_path()
        self.columns, self.uniques = self.database.columns(self.table), self.database.unique_keys(self.table)
        self.key = next((key for key in self.uniques if not any(self.columns[name]["nullable"] for name in key)), [])
        self.rows = self.read()
        self.blank = Row(None, set(), dict.fromkeys(self.columns))
        self.shape, self.pairs, self.lookup, self.inner = None, [], False, element.get("join") == "inner"
        if element.get("group-by"):
            self.group(element.get("group-by"))
        if parent:
            self.join()
        if orphans_of:
            orphans = [row.sent for row in orphans_of.orphans]
            for row in self.rows:
                row.wanted = row.wanted and row.sent in orphans
        self.children, self.twins = [], [self]
        for each in element:
            if each.tag in JOINED:
                self.children.append(Node(migration, each, self, self.settings))

    def own_path(self):
        if not self.parent:
            mark = "" if self.is_of_part else "@"
            return f"{self.name}..{mark}{self.part}" if self.part else self.name
        earlier = [sibling.name for sibling in self.parent.children]
        return f"{self.parent.path}/{self.name}" + (f"#{len(earlier)}" if self.name in earlier else "")

    def read(self):
        database, where = self.database, self.element.get("where", "TRUE")
        order = listed(self.element.get("order-by"))
        order += [database.sorted_by(self.columns[name]) for name in self.key or self.columns]
        order += [] if self.key else [database.stored_bytes(name) for name in self.columns]
        conditions = [where, *(each.get("when") for each in self.element if each.get("when"))]
        found = database.rows(self.table, self.columns, conditions, order)
        rows = [Row(position, *row) for position, row in enumerate(found)]
        for row in rows:
            row.wanted = where in row.met
        return rows

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def top(self):
        return self.parent.top() if self.parent else self

    def group(self, name):
        """Of the wanted rows whose values the server takes as equal, the one with the least bytes stands for all."""
        self.columns, self.key = {name: self.columns[name]}, [name]
        equal, leaders = self.database.matches(self.table, self.table, (name, name)), []
        for row in self.rows:
            row.wanted = row.wanted and row.sent[name] is not None
        for row in sorted((row for row in self.rows if row.wanted), key=lambda row: row.sent[name]):
            if leader := next((each for each in leaders if ((each.sent[name],), (row.sent[name],)) in equal), None):
                leader.copies += 1
            else:
                leaders.append(row)
        self.rows = leaders + [row for row in self.rows if not row.wanted]

    def join(self):
        tag, grouped = self.element.tag, self.parent.element.get("group-by")
        written = listed(self.element.get("on", grouped))
        self.pairs = [(pair.split("=")[0].strip(), pair.split("=")[-1].strip()) for pair in written] or self.linked()
        own, others = {own for own, _ in self.pairs}, {other for _, other in self.pairs}
        single = tag != "aggregate" and any(own >= set(key) for key in self.uniques)
        self.lookup = single and (self.table != self.parent.table if grouped else others != set(self.parent.key))
        self.shape = self.element.get(
            "as", tag if tag == "aggregate" else "object" if single and tag == "embed" else "array"
        )
        by_value, self.by_parent = defaultdict(list), defaultdict(list)
        for row in self.rows:
            by_value[tuple(row.sent[own] for own, _ in self.pairs)].append(row)
        for parent_value, value in self.database.matches(self.table, self.parent.table, *self.pairs):
            self.by_parent[parent_value] += by_value[value]
        self.parented = {row for rows in self.by_parent.values() for row in rows}

    @cached_property
    def orphans(self):
        """Of a table that all the parts embed, the first part has the rows for which no part has a parent."""
        sharing = [self] if self.is_of_part else self.twins
        parented = {row.position for twin in sharing for row in twin.parented}
        return [row for row in self.rows if row.position not in parented and self is sharing[0]]

    def linked(self):
        """The columns of the one foreign key between this table and its parent's."""
        ours, theirs = (self.database.foreign_keys(table) for table in (self.table, self.parent.table))
        found = [pairs for table, pairs in ours if table == self.parent.table]
        found += [[pair[::-1] for pair in pairs] for table, pairs in theirs if table == self.table]
        return found[0]

    @cached_property
    def aggregates(self):
        """The type of `calc`, and its bytes for each parent value."""
        calc, where = self.element.get("calc"), self.element.get("where", "TRUE")
        return self.database.aggregate(self.table, self.parent.table, self.pairs, calc, where)

    def value(self, row, name, zone=None):
        if name == "_part":
            return self.part
        return values.read(self.columns[name], row.sent[name], zone or self.migration.zone)

    def parent_value(self, parent_row):
        return tuple(parent_row.sent[other] for _, other in self.pairs)

    def applies_to(self, parent_row):
        return not self.element.get("when") or self.element.get("when") in parent_row.met

    def under(self, parent_row):
        """(row, outcome) for this table's rows under one parent."""
        kept, limit = 0, int(self.element.get("limit", len(self.rows))) if self.applies_to(parent_row) else 0
        for row in sorted(self.by_parent.get(self.parent_value(parent_row), []), key=lambda row: row.position):
            outcome = LEFT_OUT if kept >= limit else self.outcome(row)
            kept += outcome == MIGRATED
            yield row, outcome

    def migrated_under(self, parent_row):
        return [row for row, outcome in self.under(parent_row) if outcome == MIGRATED]

    def outcome(self, row):
        """What becomes of a row whose parent is migrated, before any `limit`."""
        if row.own_outcome is None:
            outcomes = [LEFT_OUT if not row.wanted else SET_ASIDE if self.rejects(row) else MIGRATED]
            for child in (child for child in self.children if child.applies_to(row)):
                if child.inner:
                    outcomes.append(best(LEFT_OUT, *(outcome for _, outcome in child.under(row))))
                elif child.shape == "merge" and not child.migrated_under(row):
                    outcomes.append(SET_ASIDE if child.outcome_without_match() == SET_ASIDE else MIGRATED)
            if worst(*outcomes) == MIGRATED and self.shape == "pivot" and documents.pivot_key(self, row) is None:
                outcomes.append(SET_ASIDE)
            row.own_outcome = worst(*outcomes)
        return row.own_outcome

    def outcome_without_match(self):
        merges = [child for child in self.children if child.shape == "merge" and child.applies_to(self.blank)]
        return worst(SET_ASIDE if self.rejects(self.blank) else MIGRATED, *(m.outcome_without_match() for m in merges))

    def rejects(self, row):
        try:
            if self.element.tag in ("collection", "embed"):
                references.check(self, row, fields.of(self, row))
            if not self.parent:
                references.plain_id(self, row)
        except rules.Rejected:
            return True
        return False
