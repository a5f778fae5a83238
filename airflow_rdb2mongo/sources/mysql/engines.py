"""Storage engines, and the tables whose rows change without an event under their own name in the binlog."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from airflow_rdb2mongo.columns.schema import Table
from airflow_rdb2mongo.sources.mysql import sql
from airflow_rdb2mongo.sources.mysql.connection import Connection
from airflow_rdb2mongo.sources.mysql.definitions import merge_members
from airflow_rdb2mongo.sources.mysql.places import Place, database_sql

MERGE = "mrg_myisam"
# Any other engine's rows may lie in other tables, servers or files, or as MEMORY's do, vanish at a restart.
LOGGED = {"innodb", "myisam", "aria", "archive", "rocksdb", "tokudb"}


def engines_of(connection: Connection, tables: Iterable[Table]) -> dict[str, str]:
    """By the tables' names, in lower case. A view's is empty."""
    by_database: dict[Place, dict[str, str]] = defaultdict(dict)
    for table in tables:
        by_database[table.location[:1]][table.location[-1] if table.location else table.name] = table.name
    found: dict[str, str] = {}
    for database, names in by_database.items():
        engines = dict(
            connection.rows(
                "SELECT TABLE_NAME, LOWER(ENGINE) FROM information_schema.TABLES "
                f"WHERE TABLE_SCHEMA = {database_sql(database)} AND TABLE_NAME IN ({', '.join(map(sql.text, names))})"
            )
        )
        found |= {name: engines.get(own, "") for own, name in names.items()}
    return found


def lower_place(table: Table, database: str) -> tuple[str, str]:
    """`database` is the mapping's."""
    schema, name = table.location or (database, table.name)
    return schema.lower(), name.lower()


class Engines:
    def __init__(self, connection: Connection, database: str) -> None:
        self._connection, self._database = connection, database
        self._known: dict[str, str] = {}

    def read_ahead(self, tables: Iterable[Table]) -> None:
        self._known |= engines_of(self._connection, (table for table in tables if table.name not in self._known))

    def why_unlogged(self, mapped: Table) -> str | None:
        self.read_ahead([mapped])
        table, engine = mapped.name, self._known[mapped.name]
        if engine not in LOGGED:
            name = "MERGE" if engine == MERGE else engine.upper()
            return f'"{table}" is a {name} table, whose rows can change without the binlog naming it'
        for merge, members in self._merges.items() if engine == "myisam" else ():
            if members is None or lower_place(mapped, self._database) in members:
                return f'"{table}" may be written to through the MERGE table "{merge}", which the binlog names instead'
        return None

    @cached_property
    def _merges(self) -> dict[str, set[tuple[str, str]] | None]:
        """Those of every database that the user can see."""
        found: dict[str, set[tuple[str, str]] | None] = {}
        for schema, name in self._connection.rows(
            f"SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE LOWER(ENGINE) = '{MERGE}'"
        ):
            members = merge_members(self._connection, schema, name)
            label = name if schema == self._database else f"{schema}.{name}"
            found[label] = None if members is None else {(own.lower(), table.lower()) for own, table in members}
        return found
