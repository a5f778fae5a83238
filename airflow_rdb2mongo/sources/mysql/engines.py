"""Storage engines, and the tables whose rows change without an event under their own name in the binlog."""

from collections.abc import Collection
from functools import cached_property

from airflow_rdb2mongo.sources.mysql import sql
from airflow_rdb2mongo.sources.mysql.connection import Connection
from airflow_rdb2mongo.sources.mysql.definitions import merge_members

MERGE = "mrg_myisam"
# Any other engine's rows may lie in other tables, servers or files, or as MEMORY's do, vanish at a restart.
LOGGED = {"innodb", "myisam", "aria", "archive", "rocksdb", "tokudb"}


def engines_of(connection: Connection, tables: Collection[str]) -> dict[str, str]:
    """In lower case. A view's is empty."""
    found = connection.rows(
        "SELECT TABLE_NAME, LOWER(ENGINE) FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() "
        f"AND TABLE_NAME IN ({', '.join(map(sql.text, tables or ['']))})"
    )
    return {name: engine for name, engine in found if name in tables}


class Engines:
    def __init__(self, connection: Connection, database: str) -> None:
        self._connection, self._database = connection, database

    def why_unlogged(self, table: str) -> str | None:
        engine = engines_of(self._connection, [table]).get(table, "")
        if engine not in LOGGED:
            name = "MERGE" if engine == MERGE else engine.upper()
            return f'"{table}" is a {name} table, whose rows can change without the binlog naming it'
        for merge, members in self._merges.items() if engine == "myisam" else ():
            if members is None or (self._database.lower(), table.lower()) in members:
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
