"""What only SHOW CREATE TABLE tells.

information_schema has no MERGE members, and on MariaDB hides foreign keys' actions and checks from a user who may only
SELECT. sqlglot cannot parse MERGE tables, system versioning or periods. The server prints one clause a line.
"""

import re

from airflow_rdb2mongo.sources.changes import Cascade, NoLogError
from airflow_rdb2mongo.sources.mysql.connection import Connection
from airflow_rdb2mongo.sources.mysql.places import locate
from airflow_rdb2mongo.sources.mysql.sql import QUOTED, quote, unquote
from airflow_rdb2mongo.sources.source import SqlError

_LIST = rf"\(((?:{QUOTED}(?:, ?)?)+)\)"
_KEY = re.compile(rf"^  CONSTRAINT {QUOTED} FOREIGN KEY {_LIST} REFERENCES ((?:{QUOTED}\.?)+) {_LIST}(.*)$", re.M)
_JSON_CHECK = re.compile(rf"CHECK \(json_valid\(({QUOTED})\)\),?$", re.M)


def cascades_into(connection: Connection, table: str) -> list[Cascade]:
    place = locate(connection, [table])[table]
    try:
        definition = _definition(connection, *(place or [table]))
    except SqlError:
        raise NoLogError(f'a foreign key cascades from "{table}", which the user may not read') from None
    found = []
    for own, parent, theirs, rest in _KEY.findall(definition):
        actions = dict(re.findall("ON (DELETE|UPDATE) (CASCADE|SET NULL)", rest))
        if actions:
            if len(_names(parent)) > 1:
                raise NoLogError(f'a foreign key of "{table}" cascades from another database')
            pairs = tuple(zip(_names(own), _names(theirs), strict=True))
            above = ".".join([*place[:1], unquote(parent)])
            found.append(Cascade(table, above, pairs, actions.get("DELETE"), actions.get("UPDATE")))
    return found


def json_columns(connection: Connection, *name: str) -> set[str]:
    """MariaDB's JSON is LONGTEXT with a check."""
    return set(map(unquote, _JSON_CHECK.findall(_definition(connection, *name))))


def merge_members(connection: Connection, database: str, table: str) -> list[tuple[str, str]] | None:
    """Each one's database and name. None where the user may not see them."""
    try:
        _, has_members, members = _definition(connection, database, table).rpartition(" UNION=(")
    except SqlError:
        return None
    listed = re.findall(rf"(?:({QUOTED})\.)?({QUOTED})", members) if has_members else []
    return [(unquote(schema) or database, unquote(name)) for schema, name in listed]


def _definition(connection: Connection, *name: str) -> str:
    return connection.rows(f"SHOW CREATE TABLE {'.'.join(map(quote, name))}")[0][1]


def _names(text: str) -> list[str]:
    return list(map(unquote, re.findall(QUOTED, text)))
