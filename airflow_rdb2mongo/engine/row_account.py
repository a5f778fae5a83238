"""Add the chunks' row accounts up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.group_ids import rows_in
from airflow_rdb2mongo.columns.bson_bytes import DIGEST
from airflow_rdb2mongo.columns.fragments import mask
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.columns.schema import Table
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.phases.clean import (
    CORRECTED,
    DANGLING,
    LEFT_OUT,
    MIGRATED,
    REPLACED,
    SEARCHED,
    SET_ASIDE,
    TOTAL,
    UNREACHED,
    UNREFERENCED,
)
from airflow_rdb2mongo.results import Account
from airflow_rdb2mongo.sources.table_names import ONLY


def describe_nodes(collection: Collection) -> list[dict[str, Any]]:
    """What `add_up` needs of the layout. The ledger keeps it, so that a status needs no source."""
    return [
        {"path": node.path, "table": node.table.name, "scope": node.scope, "shared": node.shared}
        | {"shape": node.link and node.link.shape, "estimated_rows": node.table.estimated_rows}
        | {"full_name": _full_name(node.table)}
        | ({"grouped": True} if node.is_grouped else {})
        for node in collection.root.walk()
    ]


def _full_name(table: Table) -> str:
    """With its schema, whichever is the mapping's."""
    only = ONLY if table.name.startswith(ONLY) else ""
    return only + ".".join(table.location) if table.location else table.name


def add_up(
    nodes: list[dict[str, Any]],
    counts: Iterable[Iterable[Any]],
    shared_ids: Iterable[NamedArrays],
    complete: bool,
    migrated_elsewhere: Callable[[str, pa.Array], None] = lambda path, rows: None,
) -> list[Account]:
    """`shared_ids` are the shared rows, in the slices of `RowSets`.

    `migrated_elsewhere` is told of those that one chunk set aside and another migrated.
    """
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for path, label, count in counts:
        totals[path][label] += count
    aggregates = {node["path"] for node in nodes if node.get("shape") == "aggregate"}
    for part in shared_ids if any(node["shared"] for node in nodes) else ():
        for path in {path for path, _ in part}:
            labelled = {label: rows for (own, label), rows in part.items() if own == path}
            totals[path].update(_count_once(path, labelled, rows_in if path in aggregates else len, migrated_elsewhere))
    return [_account(node, totals[node["path"]], is_root=node is nodes[0], complete=complete) for node in nodes]


def _count_once(
    path: str,
    labelled: dict[str, pa.Array],
    count: Callable[[pa.Array], int],
    migrated_elsewhere: Callable[[str, pa.Array], None],
) -> dict[str, int]:
    counts = {label: count(rows) for label, rows in labelled.items()}
    seen = migrated = labelled.get(MIGRATED, pa.array([], DIGEST))
    set_aside = sorted(label for label in labelled if label.startswith(SET_ASIDE))
    for label in [*set_aside, *(label for label in (LEFT_OUT, UNREFERENCED) if label in labelled)]:
        rows = labelled[label]
        if label in set_aside:
            migrated_elsewhere(path, rows.filter(pc.is_in(rows, migrated)))
        rows = rows.filter(~mask(pc.is_in(rows, seen)))
        counts[label], seen = count(rows), pa.concat_arrays([seen, rows])
    return counts


def _account(node: dict[str, Any], totals: Counter[str], is_root: bool, complete: bool) -> Account:
    def under(kind: str) -> dict[str, int]:
        return {
            label.partition(": ")[2]: count
            for label, count in sorted(totals.items())
            if count and label.startswith(f"{kind}: ")
        }

    set_aside, unreferenced = sum(under(SET_ASIDE).values()), totals[UNREFERENCED]
    accounted = totals[MIGRATED] + totals[LEFT_OUT] + set_aside + unreferenced
    source_rows = totals[TOTAL] if complete else accounted
    if is_root:  # A chunk recorded in ledger format 1 has outcomes and no total.
        source_rows = max(totals[TOTAL], accounted)
    if node["shared"] and complete:
        # Only where the source could not afford to count them are they taken to be the rest.
        unread = totals[UNREACHED] if totals[SEARCHED] == source_rows else max(source_rows - accounted, 0)
        unreferenced, accounted = unreferenced + unread, accounted + unread
    return Account(
        node["path"],
        node["table"],
        source_rows,
        totals[MIGRATED],
        totals[LEFT_OUT],
        unreferenced,
        set_aside,
        source_rows - accounted,
        under(SET_ASIDE),
        under(REPLACED),
        under(CORRECTED),
        under(DANGLING),
    )
