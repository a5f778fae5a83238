"""The row account, by walking down from each root row, and then from each orphan."""

from collections import Counter, defaultdict

from tests.oracle import documents, fields, references
from tests.oracle.outcomes import LEFT_OUT, MIGRATED, OUTCOMES, SET_ASIDE, UNREFERENCED, best, worst


def count(roots):
    """The counts of each path.

    `either` are those of the left-out rows that may as well count as unreferenced: only orphans lead to them, of which
    one is excluded and another is in a collection of its own.
    """
    walk = Walk()
    for root in roots:
        for row in root.rows:
            walk.visit(root, row, root.outcome(row))
    # What the documents hold and what they list, before any orphan is looked at.
    plain = [root for root in roots if not root.element.get("group-by")]
    walk.held = {node: walk.kept(node) for root in plain for node in root.walk() if node.shape != "aggregate"}
    accounts, reached = {}, {row for row, outcomes in walk.met.items() if outcomes}
    for node in (node for root in roots for node in root.walk()):
        walk.visit_orphans(node)
        counts = Counter(best(UNREFERENCED, *walk.met[row]) for row in accounted(node) for _ in range(row.copies))
        accounts[node.path] = {
            "source_rows": counts.total(),
            **{outcome: counts[outcome] for outcome in OUTCOMES},
            "either": sum(walk.met[row] == {LEFT_OUT, UNREFERENCED} for row in node.rows if row not in reached),
            "dangling_values": sum(dangling_values(node, row) for row in node.rows if MIGRATED in walk.met[row]),
            "repeated_keys": len(repeated_keys(node, walk.met)) if node.shape == "pivot" else 0,
        }
    return accounts


def accounted(node):
    """All its rows, but where several parts embed one table, each has those under its own parents."""
    if not node.parent or node.lookup or node.is_of_part or len(node.twins) == 1:
        return set(node.rows)
    return {row for parent_row in accounted(node.parent) for row, _ in node.under(parent_row)}.union(node.orphans)


def dangling_values(node, row):
    """Those that stay as they are. One that an `else` replaces is counted as any other replaced value is."""
    if not node.element.findall("field[@refers]"):
        return 0
    return sum(references.dangles(node, row, each) for each in fields.of(node, row) if not each.field.get("else"))


def repeated_keys(node, met):
    """The rows of a pivot that share their key with another of the same parent."""
    found = set()
    for parent_row in (row for row in node.parent.rows if MIGRATED in met[row]):
        keys = {row: documents.pivot_key(node, row) for row in node.migrated_under(parent_row)}
        found |= {row for row, key in keys.items() if list(keys.values()).count(key) > 1}
    return found


class Walk:
    def __init__(self):
        self.met, self.held = defaultdict(set), {}

    def kept(self, node):
        return [row.sent for row in node.rows if self.met[row] & {MIGRATED, SET_ASIDE}]

    def is_held(self, node, row):
        """Whether the collection of this table, or of one that it hangs under, has the row or lists it."""
        tables, above = set(), node
        while above.parent:
            tables, above = tables | {above.table}, above.parent
        twins_before = sum(other.sent == row.sent for other in node.rows[: row.position])
        return any(
            rows.count(row.sent) > twins_before
            for holder, rows in self.held.items()
            if holder.table == node.table and holder.top().table in tables
            if holder.element.tag != "ref" or node.element.tag == "ref"
        )

    def visit(self, node, row, outcome, filtered=False, orphaned=False):
        """Below a row that a `where` or a `when` keeps out, every row is left out."""
        filtered = filtered or not row.wanted
        self.met[row].add(LEFT_OUT if filtered else outcome)
        for child in node.children:
            for found, own in child.under(row):
                inherited, part_of_orphan = outcome, orphaned and not child.lookup
                if child.shape == "aggregate":
                    inherited = LEFT_OUT if outcome == SET_ASIDE else outcome
                elif child.lookup and outcome == SET_ASIDE and own == MIGRATED:
                    inherited = LEFT_OUT
                elif part_of_orphan and outcome == UNREFERENCED and not self.is_held(child, found):
                    inherited = SET_ASIDE
                self.visit(child, found, worst(inherited, own), filtered or not child.applies_to(row), part_of_orphan)

    def visit_orphans(self, node):
        if not node.parent or node.lookup:
            return
        for row in node.orphans:
            if node.inner:
                outcome = LEFT_OUT
            else:
                outcome = UNREFERENCED if node.shape == "aggregate" or self.is_held(node, row) else SET_ASIDE
            self.visit(node, row, worst(outcome, node.outcome(row)), orphaned=True)
