"""Which columns lead from a changed row to its documents, and for which collections no log can say."""

from collections import defaultdict
from itertools import takewhile

from airflow_rdb2mongo.columns.schema import Column, Digest, Kind, Table
from airflow_rdb2mongo.layout.clocks import computed_columns, instant_key, joins_across_zones
from airflow_rdb2mongo.layout.model import Collection, TableNode
from airflow_rdb2mongo.sources.changes import Cascade, NoLogError
from airflow_rdb2mongo.sources.mysql.expressions import is_steady, unsteady_columns
from airflow_rdb2mongo.sources.mysql.keys import labels
from airflow_rdb2mongo.sources.mysql.log import Log


def cut_columns(root: TableNode) -> tuple[Column, ...]:
    """As many of the columns of a chunk's bounds as a row's image can give."""
    return tuple(takewhile(lambda column: not isinstance(column, Digest), root.cut_on + root.ties_on))


def address(node: TableNode) -> tuple[Column, ...]:
    """What finds a row's place: for the root its id and then its chunk's columns; for any other, its join columns."""
    if node.link:
        return node.link.columns
    assert node.id is not None
    return tuple(dict.fromkeys(node.id.columns + cut_columns(node)))


class Route:
    """Raises `NoLogError` for a collection that cannot be followed."""

    def __init__(self, collection: Collection, log: Log, known: dict[str, list[Cascade]]) -> None:
        """`known` keeps each table's foreign keys, for the next collection."""
        self.collection = collection
        # By table: each use with the names of its address, and the keys that cascade from it.
        self.nodes: dict[str, list[tuple[TableNode, tuple[str, ...]]]] = defaultdict(list)
        self.cascades: dict[str, list[Cascade]] = defaultdict(list)
        # The columns to take from the log, for each table that is watched.
        self.wanted: dict[str, set[str]] = defaultdict(set)
        for node in collection.root.walk():
            _refuse_unless_followed(node, log)
            self.nodes[node.table.name].append((node, tuple(column.name for column in address(node))))
            offered = (
                column for child in node.children if not child.joined.lookup for column in child.joined.parent_columns
            )
            self.wanted[node.table.name].update(column.name for column in (*address(node), *node.table.key, *offered))
        watched = list(self.wanted)
        for table in watched:
            if table not in known:
                known[table] = log.cascades_into(table)
            for cascade in known[table]:
                watched += [cascade.parent] * (cascade.parent not in watched)
                self.cascades[cascade.parent].append(cascade)
                self.wanted[cascade.parent].update(theirs for _, theirs in cascade.pairs)
                self.wanted[table].update(own for own, _ in cascade.pairs)


def wanted_columns(routes: list[Route], log: Log) -> dict[Table, set[str]]:
    """With the tables as the source declares them: a use may see only part of one."""
    wanted: dict[str, set[str]] = defaultdict(set)
    for route in routes:
        for table, columns in route.wanted.items():
            wanted[table] |= columns
    return {table: wanted[name] for name, table in log.tables(wanted).items()}


def _refuse_unless_followed(node: TableNode, log: Log) -> None:
    table = node.table.name
    if node.table.is_view:
        raise NoLogError(f'"{table}" is a view, whose rows the binlog does not name')
    if why := log.engines.why_unlogged(table):
        raise NoLogError(why)
    if not node.link and node.id and node.id.numbered:
        raise NoLogError(f'"{table}" has no key, and its <collection> no id="..."')
    if node.where and not is_steady(node.where):
        raise NoLogError(f'the condition on "{table}" may depend on the time, or on other tables')
    for column in unsteady_columns(node.table):
        if column in computed_columns(node) or column.name.lower() in (node.where or "").lower():
            raise NoLogError(f'the generated column "{table}.{column.name}" depends on the time')
    if node.session_zone and joins_across_zones(node):
        raise NoLogError(f'"{table}" is joined between a TIMESTAMP and another type, outside UTC')
    for column in (*address(node), *(column for child in node.children for column in child.joined.parent_columns)):
        if column.expression and node.session_zone and log.depends_on_zone(table, column):
            raise NoLogError(f'the key "{table}.{column.name}" is generated, and depends on the time zone')
    for column in address(node):
        if column.labels and labels(column) is None:
            raise NoLogError(f'the labels of the key "{table}.{column.name}" cannot be read exactly')
        # Where an instant is a key, the session has one offset, and so no hour that repeats.
        if column.kind is Kind.INSTANT and node.session_zone and not instant_key(node):
            raise NoLogError(f'"{table}.{column.name}" is a TIMESTAMP in an id, and conditions run outside UTC')
