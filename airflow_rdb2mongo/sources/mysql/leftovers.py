"""What a MySQL or MariaDB database holds besides the mapped rows."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from airflow_rdb2mongo.errors import Rdb2MongoError, TransientError
from airflow_rdb2mongo.sources.mysql.connection import DENIED, Connection
from airflow_rdb2mongo.sources.mysql.definitions import merge_members
from airflow_rdb2mongo.sources.mysql.engines import LOGGED, MERGE
from airflow_rdb2mongo.sources.mysql.sql import QUOTED, quote, unquote
from airflow_rdb2mongo.sources.server_state import Leftover, Leftovers, RowCounter
from airflow_rdb2mongo.sources.source import SqlError

# Another engine may fetch all of a remote table to give one row.
_LOCAL = {*LOGGED, MERGE, "memory", "csv", "blackhole"}
_NAME_OR_TEXT = re.compile(rf"({QUOTED})|'(?:[^'\\]|\\.)*'", re.DOTALL)
# The server stores a view with each table as `database`.`table`, and each list of tables as joins.
_READ = re.compile(rf"(?:from|join) \(*({QUOTED})\.({QUOTED})(?![.`(])( FOR SYSTEM_TIME ALL)?", re.IGNORECASE)
_NUMBERED = """SELECT TABLE_NAME FROM information_schema.COLUMNS
    WHERE TABLE_SCHEMA = DATABASE() AND EXTRA LIKE '%auto_increment%'"""
_HIDDEN, _UNSEEN = "any that the user may not see", "any table that the user cannot see"


class _Listed(NamedTuple):
    kind: str
    engine: str
    estimate: str
    next_value: str


def leftovers(connection: Connection, database: str, others: list[str], mapped: Collection[str]) -> Leftovers:
    """What is in one of the `others` has that database before its name."""
    with _fresh_and_impatient(connection):
        found = _Database(connection, database).leftovers(mapped)
        try:
            for other in others:
                connection.run(f"USE {quote(other)}")
                own = [name.removeprefix(f"{other}.") for name in mapped if name.startswith(f"{other}.")]
                _add(found, _Database(connection, other).leftovers(own), f"{other}.")
        finally:
            if others:
                connection.run(f"USE {quote(database)}")
    return found


def _add(found: Leftovers, more: Leftovers, prefix: str) -> None:
    def named(name: str) -> str:
        return name if name.startswith((_HIDDEN, _UNSEEN)) else prefix + name

    for kind, listed in vars(found).items():
        for each in getattr(more, kind):
            each = named(each) if isinstance(each, str) else Leftover(named(each.name), each.number)
            if each not in listed:
                listed.append(each)


@contextmanager
def _fresh_and_impatient(connection: Connection) -> Iterator[None]:
    """MySQL 8 would give the sizes and next values of up to a day ago. A locked table is not waited for."""
    settings = {"lock_wait_timeout": 1, "information_schema_stats_expiry": 0}
    before = dict(connection.rows(f"SHOW SESSION VARIABLES WHERE Variable_name IN {tuple(settings)}"))
    connection.run("SET " + ", ".join(f"{name} = {settings[name]}" for name in before))
    try:
        yield
    finally:
        with suppress(Rdb2MongoError):
            connection.run("SET " + ", ".join(f"{name} = {int(value)}" for name, value in before.items()))


class _Database:
    def __init__(self, connection: Connection, name: str) -> None:
        self._connection, self._name = connection, name
        [(self._stored_name,)] = connection.rows("SELECT DATABASE()")
        found = self._own("TABLE_NAME, TABLE_TYPE, LOWER(ENGINE), TABLE_ROWS, AUTO_INCREMENT", "TABLES", "TABLE")
        self._tables = {name: _Listed(*rest) for name, *rest in sorted(found)}
        self._counter = RowCounter(self._number)

    def _own(self, columns: str, view: str, prefix: str) -> list[list[str]]:
        return self._connection.rows(
            f"SELECT {columns} FROM information_schema.{view} WHERE {prefix}_SCHEMA = DATABASE() ORDER BY 1"
        )

    def _number(self, statement: str) -> int | None:
        try:
            return int(self._connection.rows(statement)[0][0])
        except (SqlError, TransientError):  # Where the connection is lost, a later query says so.
            return None

    def leftovers(self, mapped: Collection[str]) -> Leftovers:
        covered, with_history = self._covered(mapped)
        unmapped, history, next_values = [], [], []
        # MySQL gives a next value for every MyISAM table.
        numbered = {name for (name,) in self._connection.rows(_NUMBERED)}
        for name, table in self._tables.items():
            if table.kind == "SEQUENCE":
                next_values.append(Leftover(name, self._number(f"SELECT next_not_cached_value FROM {quote(name)}")))
            elif name not in covered and self._has_own_rows(name):
                is_local = table.engine in _LOCAL
                rows = self._counter.rows(quote(name), int(table.estimate or 0)) if is_local else None
                unmapped.append(Leftover(name, rows))
            if table.next_value and name in numbered:
                next_values.append(Leftover(name, int(table.next_value)))
        for name, table in self._tables.items():
            if table.kind == "SYSTEM VERSIONED" and name not in with_history and (rows := self._history(name)) != 0:
                history.append(Leftover(name, rows))
        if not self._sees_every_table():
            grant = self._connection.grant("SELECT", f"{quote(self._name)}.*")
            unmapped.append(Leftover(f"{_UNSEEN} without {grant.removesuffix(';')}", None))
        direct, _ = self._covered([name for name in mapped if name in self._tables and not self._is_view(name)])
        under_views = sorted(name for name in covered - direct if not self._is_view(name))
        return Leftovers(unmapped, history, *self._programs(), next_values, under_views)

    def _is_view(self, name: str) -> bool:
        return self._tables[name].kind == "VIEW"

    def _covered(self, mapped: Collection[str]) -> tuple[set[str], set[str]]:
        """The mapped tables and those that they read, and those of them whose history a view reads too."""
        names = [name for name in mapped if name in self._tables]
        with_history: set[str] = set()
        has_views = any(map(self._is_view, names))
        # A definition is empty for a user without SHOW VIEW.
        views = dict(self._own("TABLE_NAME, VIEW_DEFINITION", "VIEWS", "TABLE")) if has_views else {}
        for name in names:
            below = self._members(name) if self._tables[name].engine == MERGE else []
            for schema, table, history in _READ.findall(_NAME_OR_TEXT.sub(r"\1", views.get(name, ""))):
                if unquote(schema) == self._stored_name:
                    below.append(unquote(table))
                    with_history.update([unquote(table)] if history else ())
            names.extend(each for each in below if each in self._tables and each not in names)
        return set(names), with_history

    def _members(self, merge: str) -> list[str | None]:
        """None stands for any that is not a table of this database."""
        found = merge_members(self._connection, self._stored_name, merge)
        return [None] if found is None else [name if own == self._stored_name else None for own, name in found]

    def _has_own_rows(self, name: str) -> bool:
        table = self._tables[name]
        if table.engine == MERGE:
            return any(member not in self._tables for member in self._members(name))
        return table.kind not in ("VIEW", "SYSTEM VIEW", "TEMPORARY")

    def _history(self, table: str) -> int | None:
        """No index tells history from current rows, so a large table's is not counted."""
        if not self._counter.has_time:
            return None
        count = f"SELECT COUNT(*) FROM {quote(table)}"
        return self._number(
            f"SET STATEMENT max_statement_time = 1 FOR SELECT ({count} FOR SYSTEM_TIME ALL) - ({count})"
        )

    def _sees_every_table(self) -> bool:
        """Only a user who may read the whole database is told that a table does not exist."""
        try:
            self._connection.run("SELECT 1 FROM _rdb2mongo_no_such_table LIMIT 0")
        except SqlError as error:
            return error.code not in DENIED
        return True

    def _programs(self) -> tuple[list[str], list[str]]:
        """The triggers, and the routines and events. The dictionary silently leaves out those without a grant."""
        triggers = [
            f"{name} on {table}" for name, table in self._own("TRIGGER_NAME, EVENT_OBJECT_TABLE", "TRIGGERS", "TRIGGER")
        ]
        routines = [
            f"{name} ({kind.lower()})" for name, kind in self._own("ROUTINE_NAME, ROUTINE_TYPE", "ROUTINES", "ROUTINE")
        ]
        with suppress(SqlError):  # MariaDB refuses where the event scheduler is disabled.
            routines += [f"{name} (event)" for (name,) in self._own("EVENT_NAME", "EVENTS", "EVENT")]
        held = self._privileges()
        if not held & {"ALL PRIVILEGES", "TRIGGER"}:
            triggers.append(f"{_HIDDEN} without the grant TRIGGER")
        if lacking := [name for name in ("EXECUTE", "EVENT") if not held & {"ALL PRIVILEGES", name}]:
            routines.append(f"{_HIDDEN} without the grant {' or '.join(lacking)}")
        return triggers, routines

    def _privileges(self) -> set[str]:
        """Those on the whole database, also through a role."""
        scopes = ("*", quote(self._stored_name))
        held: set[str] = set()
        for (line,) in self._connection.rows("SHOW GRANTS"):
            if (found := re.match(r"GRANT (.+?) ON (.+?)\.\* TO ", line)) and found[2].replace("\\", "") in scopes:
                held.update(found[1].split(", "))
        return held
