"""The row account, by walking down from each root row, and then from each orphan."""

from collections import Counter, defaultdict

from tests.oracle.outcomes import LEFT_OUT, MIGRATED, OUTCOMES, SET_ASIDE, UNREFERENCED, best, worst


def count(roots):
    """The counts of each path."""
    walk, totals = Walk(), defaultdict(Counter)
    for root in roots:
        for row in root.rows:
            walk.visit(root, row, root.outcome(row))
    # What the documents hold and what they list, before any orphan is looked at.
    plain = [root for root in roots if not root.element.get("group-by")]
    walk.held = {node: walk.kept(node) for root in plain for node in root.walk() if node.shape != "aggregate"}
    for node in (node for root in roots for node in root.walk()):
        walk.visit_orphans(node)
        totals[node.path].update(best(UNREFERENCED, *walk.met[row]) for row in node.rows for _ in range(row.copies))
    return {
        path: {"source_rows": counts.total(), **{outcome: counts[outcome] for outcome in OUTCOMES}}
        for path, counts in totals.items()
    }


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
        for row in set(node.rows) - node.parented:
            if node.inner:
                outcome = LEFT_OUT
            else:
                outcome = UNREFERENCED if node.shape == "aggregate" or self.is_held(node, row) else SET_ASIDE
            self.visit(node, row, worst(outcome, node.outcome(row)), orphaned=True)
