"""The foreign keys whose actions change rows without a word in the binlog."""

import re

from airflow_rdb2mongo.sources.changes import Cascade, NoLogError
from airflow_rdb2mongo.sources.mysql.connection import Connection
from airflow_rdb2mongo.sources.mysql.sql import quote
from airflow_rdb2mongo.sources.source import SqlError

_NAME = r"`(?:[^`]|``)+`"
_NAMES = rf"\(((?:{_NAME}(?:, ?)?)+)\)"
_KEY = re.compile(rf"^  CONSTRAINT {_NAME} FOREIGN KEY {_NAMES} REFERENCES ((?:{_NAME}\.?)+) {_NAMES}(.*)$", re.M)


def cascades_into(connection: Connection, table: str) -> list[Cascade]:
    """From its definition: MariaDB hides REFERENTIAL_CONSTRAINTS from a user who may only SELECT."""
    try:
        definition = connection.rows(f"SHOW CREATE TABLE {quote(table)}")[0][1]
    except SqlError:
        raise NoLogError(f'a foreign key cascades from "{table}", which the user may not read') from None
    found = []
    for own, parent, theirs, rest in _KEY.findall(definition):
        on_delete, on_update = (re.search(f"ON {verb} (CASCADE|SET NULL)", rest) for verb in ("DELETE", "UPDATE"))
        if on_delete or on_update:
            if len(_names(parent)) > 1:
                raise NoLogError(f'a foreign key of "{table}" cascades from another database')
            pairs = tuple(zip(_names(own), _names(theirs), strict=True))
            found.append(
                Cascade(table, _names(parent)[0], pairs, on_delete and on_delete[1], on_update and on_update[1])
            )
    return found


def _names(text: str) -> list[str]:
    return [name[1:-1].replace("``", "`") for name in re.findall(_NAME, text)]
