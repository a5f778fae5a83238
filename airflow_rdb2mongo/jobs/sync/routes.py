"""Which columns lead from a changed row to its documents, and for which collections no log can say."""

from collections import defaultdict
from itertools import takewhile

from airflow_rdb2mongo.columns.schema import Column, Digest, Kind, Table
from airflow_rdb2mongo.layout.clocks import computed_columns, instant_key, joins_across_zones
from airflow_rdb2mongo.layout.model import Collection, Use
from airflow_rdb2mongo.sources.changes import Cascade, NoLogError
from airflow_rdb2mongo.sources.mysql.expressions import is_steady, unsteady_columns
from airflow_rdb2mongo.sources.mysql.keys import labels
from airflow_rdb2mongo.sources.mysql.log import Log


def cut_columns(root: Use) -> tuple[Column, ...]:
    """As many of the columns of a chunk's bounds as a row's image can give."""
    return tuple(takewhile(lambda column: not isinstance(column, Digest), root.cut_on + root.ties_on))


def address(use: Use) -> tuple[Column, ...]:
    """What finds a row's place: for the root its id and then its chunk's columns; for any other, its join columns."""
    if use.link:
        return use.link.columns
    assert use.id is not None
    return tuple(dict.fromkeys(use.id.columns + cut_columns(use)))


class Route:
    """Raises `NoLogError` for a collection that cannot be followed."""

    def __init__(self, collection: Collection, log: Log, known: dict[str, list[Cascade]]) -> None:
        """`known` keeps each table's foreign keys, for the next collection."""
        self.collection = collection
        # By table: each use with the names of its address, and the keys that cascade from it.
        self.uses: dict[str, list[tuple[Use, tuple[str, ...]]]] = defaultdict(list)
        self.cascades: dict[str, list[Cascade]] = defaultdict(list)
        # The columns to take from the log, for each table that is watched.
        self.wanted: dict[str, set[str]] = defaultdict(set)
        for use in collection.root.walk():
            _refuse_unless_followed(use, log)
            self.uses[use.table.name].append((use, tuple(column.name for column in address(use))))
            offered = (
                column for child in use.children if not child.joined.lookup for column in child.joined.parent_columns
            )
            self.wanted[use.table.name].update(column.name for column in (*address(use), *use.table.key, *offered))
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


def _refuse_unless_followed(use: Use, log: Log) -> None:
    table = use.table.name
    if use.table.is_view:
        raise NoLogError(f'"{table}" is a view, whose rows the binlog does not name')
    if why := log.engines.why_unlogged(table):
        raise NoLogError(why)
    if not use.link and use.id and use.id.numbered:
        raise NoLogError(f'"{table}" has no key, and its <collection> no id="..."')
    if use.where and not is_steady(use.where):
        raise NoLogError(f'the condition on "{table}" may depend on the time, or on other tables')
    for column in unsteady_columns(use.table):
        if column in computed_columns(use) or column.name.lower() in (use.where or "").lower():
            raise NoLogError(f'the generated column "{table}.{column.name}" depends on the time')
    if use.session_zone and joins_across_zones(use):
        raise NoLogError(f'"{table}" is joined between a TIMESTAMP and another type, outside UTC')
    for column in (*address(use), *(column for child in use.children for column in child.joined.parent_columns)):
        if column.expression and use.session_zone and log.depends_on_zone(table, column):
            raise NoLogError(f'the key "{table}.{column.name}" is generated, and depends on the time zone')
    for column in address(use):
        if column.labels and labels(column) is None:
            raise NoLogError(f'the labels of the key "{table}.{column.name}" cannot be read exactly')
        # Where an instant is a key, the session has one offset, and so no hour that repeats.
        if column.kind is Kind.INSTANT and use.session_zone and not instant_key(use):
            raise NoLogError(f'"{table}.{column.name}" is a TIMESTAMP in an id, and conditions run outside UTC')
