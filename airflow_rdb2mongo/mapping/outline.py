"""The shape of a mapping: which tables go where. It is plain data, so a DAG can carry it to Airflow's UI."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from airflow_rdb2mongo.mapping.model import Collection, Embed, Mapping, Node


@dataclass(frozen=True)
class Branch:
    """A table node. `shape` is "collection", "array", "object", "merge", "ref", or "" if the source's keys decide."""

    depth: int
    table: str
    name: str
    shape: str
    notes: str


@dataclass(frozen=True)
class Outline:
    name: str
    source: str
    target: str
    mongo_conn_id: str
    is_synced: bool
    # Each collection's root, and then what is under it, depth first.
    collections: dict[str, list[Branch]]
    # Those with existing="keep".
    keeping: list[str] = field(default_factory=list)

    @staticmethod
    def of(mapping: Mapping, mongo_conn_id: str | None = None) -> "Outline":
        return Outline(
            Path(mapping.file).stem,
            mapping.source.name,
            mapping.target.name,
            mongo_conn_id or mapping.target.conn,
            bool(mapping.sync_every),
            {node.name: list(_branches(node, 0)) for node in mapping.collections},
            [node.name for node in mapping.collections if node.keep_existing],
        )

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Outline":
        collections = {name: [Branch(**each) for each in branches] for name, branches in data["collections"].items()}
        return replace(Outline(**data), collections=collections)


def _branches(node: Node, depth: int) -> Iterator[Branch]:
    shape, on, limit = "collection", "", None
    if isinstance(node, Embed):
        shape, limit = "ref" if node.is_ref else node.shape or "", node.limit
        on = ", ".join(own if own == theirs else f"{own} = {theirs}" for own, theirs in node.on)
    facts = {
        "on": on,
        "where": " ".join((node.where or "").split()),
        "first": limit,
        "one for each": node.group_by if isinstance(node, Collection) else None,
        "without": ", ".join(omit.column for omit in node.omits),
        "rules on": ", ".join(each.name for each in node.fields if each.has_rules),
    }
    notes = "; ".join(f"{label} {value}" for label, value in facts.items() if value)
    yield Branch(depth, node.table, node.name, shape, notes)
    for child in node.children:
        yield from _branches(child, depth + 1)
