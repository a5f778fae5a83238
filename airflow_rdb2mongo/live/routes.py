"""Which columns lead from a changed row to its documents, and for which collections no log can say."""

from collections import defaultdict
from itertools import takewhile

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from airflow_rdb2mongo.columns.schema import Column, Digest, Kind, Table
from airflow_rdb2mongo.layout.model import Collection, Use
from airflow_rdb2mongo.sources.changes import Cascade, NoLogError
from airflow_rdb2mongo.sources.mysql.keys import labels
from airflow_rdb2mongo.sources.mysql.log import Log

# What can change a condition's answer while its own row stays the same.
_UNSTEADY = (exp.Select, exp.Rand, exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp, exp.Parameter)
_UNSTEADY_NAMES = {
    *("NOW", "SYSDATE", "CURDATE", "CURTIME", "LOCALTIME", "LOCALTIMESTAMP", "UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP"),
}
# The server's own, which the parser does not know. Any other may be a stored function that reads tables.
_STEADY_NAMES = {
    *("FIND_IN_SET", "FIELD", "ELT", "CRC32", "STRCMP", "ISNULL", "MID", "INET_ATON", "WEEKDAY", "YEARWEEK"),
    *("JSON_CONTAINS", "JSON_CONTAINS_PATH", "JSON_LENGTH", "JSON_UNQUOTE", "JSON_VALID", "JSON_VALUE", "OCTET_LENGTH"),
}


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
            _refuse_unless_followed(use)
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


def _refuse_unless_followed(use: Use) -> None:
    table = use.table.name
    if use.table.is_view:
        raise NoLogError(f'"{table}" is a view, whose rows the binlog does not name')
    if not use.link and use.id and use.id.numbered:
        raise NoLogError(f'"{table}" has no key, and its <collection> no id="..."')
    if use.where and not _is_steady(use.where):
        raise NoLogError(f'the condition on "{table}" may depend on the time, or on other tables')
    for column in address(use):
        if column.labels and labels(column) is None:
            raise NoLogError(f'the labels of the key "{table}.{column.name}" cannot be read exactly')
        if column.kind is Kind.INSTANT and use.session_zone:
            raise NoLogError(f'"{table}.{column.name}" is a TIMESTAMP in an id, and conditions run outside UTC')


def _is_steady(condition: str) -> bool:
    try:
        tree = sqlglot.parse_one(condition, read="mysql")
    except (SqlglotError, RecursionError):
        return False
    for node in tree.walk():
        name = node.name.upper() if isinstance(node, exp.Anonymous | exp.Column) else ""
        name = node.sql_name() if isinstance(node, exp.Func) and not name else name
        if isinstance(node, _UNSTEADY) or name in _UNSTEADY_NAMES:
            return False
        is_conversion = name == "UNIX_TIMESTAMP" and bool(node.expressions)
        if isinstance(node, exp.Anonymous) and name not in _STEADY_NAMES and not is_conversion:
            return False
    return True
