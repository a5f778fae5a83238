"""What the source holds that MongoDB does not get."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from airflow_rdb2mongo.layout.model import Collection, TableNode
from airflow_rdb2mongo.report.readiness import LeftBehind
from airflow_rdb2mongo.results import Result
from airflow_rdb2mongo.sources.reach import count_unreached_by_all
from airflow_rdb2mongo.sources.source import Source


def left_behind(
    source: Source, collections: Sequence[Collection], result: Result, mapped_elsewhere: set[str]
) -> list[LeftBehind]:
    mapped = {node.table.name for collection in collections for node in collection.root.walk() if _is_stored(node)}
    found = source.state().leftovers(mapped | mapped_elsewhere)
    return [
        *(LeftBehind("unmapped table", name, rows) for name, rows in found.unmapped),
        *(LeftBehind("rows that a view leaves out", name) for name in found.under_views),
        *_unreferenced(source, collections, result),
        *(LeftBehind("history rows", name, rows) for name, rows in found.history),
        *(LeftBehind("trigger", name) for name in found.triggers),
        *(LeftBehind("routine", name) for name in found.routines),
        *(LeftBehind("auto-increment", name, next_value=value) for name, value in found.next_values),
    ]


def _is_stored(node: TableNode) -> bool:
    """An aggregate keeps a figure, and none of the rows."""
    return not (node.link and node.link.shape == "aggregate")


def _unreferenced(source: Source, collections: Sequence[Collection], result: Result) -> Iterator[LeftBehind]:
    """Of the tables that are only reached through lookups. Any other node accounts for every row of its table."""
    counted = {account.path: account.unreferenced for each in result.collections for account in each.accounts}
    lineages: dict[str, list[tuple[TableNode, ...]]] = defaultdict(list)
    for collection in collections:
        for node in collection.root.walk():
            if not node.is_grouped:
                lineages[node.table.name].append(collection.lineage(node.path))
    for table, own in sorted(lineages.items()):
        if not all(any(node.joined.lookup for node in lineage[1:]) for lineage in own):
            continue
        rows = min(counted.get(lineage[-1].path, 0) for lineage in own)
        if rows and len(own) > 1 and (exact := count_unreached_by_all(source, own)) is not None:
            rows = exact
        if rows:
            yield LeftBehind("unreferenced rows", table, rows)
