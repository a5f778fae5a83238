"""The database's tables and views, and which hold whose rows. One outside the mapping's schema is `schema.table`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from airflow_rdb2mongo.layout.names import match_name
from airflow_rdb2mongo.layout.patterns import ListedTable
from airflow_rdb2mongo.sources.postgres.connection import Connection
from airflow_rdb2mongo.sources.table_names import ONLY

_NAMED = 5


@dataclass(frozen=True)
class Relation:
    """`kind` is pg_class's. `children` are its partitions, or the tables that inherit from it."""

    oid: int
    schema: str
    name: str
    kind: str
    width: int
    parents: list[int]
    in_extension: bool
    children: tuple[str, ...] = ()
    # It is read without its children.
    is_only: bool = False

    @property
    def is_table(self) -> bool:
        return self.kind in "rp"

    @property
    def has_heirs(self) -> bool:
        """It gives rows of other tables, which none of its own constraints cover."""
        return bool(self.children) and self.kind != "p"

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.has_heirs:
            return ()
        listed = ", ".join(self.children[:_NAMED]) + (" and others" if len(self.children) > _NAMED else "")
        return (
            f'"{self.name}" also gives the rows of the tables that inherit from it ({listed}), without any columns '
            "that they add. If those are mapped too, their rows arrive twice. For its own rows alone, write "
            f"{ONLY}before its name.",
        )


def read_relations(connection: Connection, schema: str) -> dict[str, Relation]:
    found = connection.records(
        """SELECT c.oid::bigint, nspname AS schema, relname AS name, relkind AS kind,
            (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS width,
            ARRAY(SELECT inhparent::bigint FROM pg_inherits WHERE inhrelid = c.oid) AS parents,
            EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
                AS in_extension
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'"""
    )
    listed = sorted((Relation(**row) for row in found), key=lambda each: each.schema == schema)
    known = {each.name if each.schema == schema else f"{each.schema}.{each.name}": each for each in listed}
    children = defaultdict(list)
    for name in sorted(known):
        for parent in known[name].parents:
            children[parent].append(name)
    return {name: replace(each, children=tuple(children[each.oid])) for name, each in known.items()}


def own_rows(known: dict[str, Relation], wanted: Iterable[str]) -> dict[str, Relation]:
    """What those of the wanted names that start with ONLY stand for. A partitioned table has no rows of its own."""
    found = {}
    for name in wanted:
        if name.upper().startswith(ONLY) and match_name(name, known) is None:
            plain = match_name(name[len(ONLY) :], known)
            if plain and known[plain].kind in "rf":
                found[ONLY + plain] = replace(known[plain], children=(), is_only=True)
    return found


def with_descendants(known: dict[str, Relation], names: Iterable[str]) -> set[str]:
    """The relations whose rows these names give. A name that the database no longer has gives none."""
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) in known:
            found.add(name)
            waiting += known[name].children
        elif name.removeprefix(ONLY) in known:
            found.add(name.removeprefix(ONLY))
    return found


def listed_tables(known: dict[str, Relation]) -> list[ListedTable]:
    within = defaultdict(set)
    for name, each in known.items():
        for descendant in with_descendants(known, each.children):
            within[descendant].add(name)
    return [
        ListedTable(name, each.schema, each.name, each.kind in "vm", frozenset(within[name]))
        for name, each in known.items()
    ]


def each_row_once(known: dict[str, Relation], schema: str | None) -> list[str]:
    """Tables that between them give each row once, with all its columns."""
    by_oid = {each.oid: each for each in known.values()}

    @cache
    def is_whole(oid: int) -> bool:
        """Its descendants are no more than partitions: they add no column, and have no other parent."""
        parent = by_oid[oid]
        children = (known[name] for name in parent.children)
        return all(each.width == parent.width and len(each.parents) == 1 and is_whole(each.oid) for each in children)

    names = []
    for name, each in known.items():
        is_covered = any(parent in by_oid and is_whole(parent) for parent in each.parents)
        holds_rows = each.is_table or bool(each.parents)  # A foreign table may be a child.
        if holds_rows and not (is_covered or each.in_extension) and schema in (None, each.schema):
            names.append(name if is_whole(each.oid) else ONLY + name)
    return sorted(names)
