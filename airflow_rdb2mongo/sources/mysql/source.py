"""A MySQL or MariaDB database."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.errors import RefusedError, did_you_mean
from airflow_rdb2mongo.layout.clocks import runs_sql
from airflow_rdb2mongo.layout.model import Use
from airflow_rdb2mongo.layout.names import Catalog, match_name
from airflow_rdb2mongo.sources.mysql import dictionary
from airflow_rdb2mongo.sources.mysql.connection import DENIED, Connection
from airflow_rdb2mongo.sources.mysql.log import Log
from airflow_rdb2mongo.sources.mysql.reader import Projection, read_by_parent
from airflow_rdb2mongo.sources.mysql.sql import DIALECT, quote
from airflow_rdb2mongo.sources.settings import SourceSettings
from airflow_rdb2mongo.sources.source import Fetched, NoDatabaseError, Source, SqlError, is_utc

_BROKEN_VIEW = 1356
_NOT_TABLES = ("VIEW", "SYSTEM VIEW", "SEQUENCE")


class MySqlSource(Source):
    sql = DIALECT

    def __init__(self, settings: SourceSettings, database: str) -> None:
        self._connection = Connection(settings)
        self._database = database
        try:
            self._connection.run(f"USE {quote(self._database)}")
        except SqlError as error:
            if error.code in DENIED:
                raise RefusedError(f"{error.message}. Ask for: {self._grant('*')}") from None
            others = [row[0] for row in self._connection.rows("SHOW DATABASES")]
            message = f'The source has no database "{self._database}".{did_you_mean(self._database, others)}'
            raise NoDatabaseError(message) from None

    def close(self) -> None:
        self._connection.close()

    def origin(self, root: Use) -> dict[str, str]:
        return {"server": self._server, "database": self._database, "table": root.table.name}

    @cached_property
    def _server(self) -> str:
        """MariaDB has no server UUID; no two servers share a host and a data folder."""
        parts = "@@hostname, @@datadir" if self._connection.is_mariadb else "@@server_uuid"
        return ":".join(self._connection.rows(f"SELECT {parts}")[0])

    def base_tables(self) -> list[str]:
        return sorted(name for name, kind in self._connection.rows("SHOW FULL TABLES") if kind not in _NOT_TABLES)

    def catalog(self, wanted: Iterable[str]) -> tuple[Catalog, list[str]]:
        visible = dictionary.table_names(self._connection)
        names = {match_name(name, visible) or name for name in wanted}
        denied = {name for name in names if self._is_denied(name)}
        # A user without a grant cannot tell a hidden table from a misspelt one. A near miss is taken for misspelt.
        denied -= {name for name in denied - visible if did_you_mean(name, visible)}
        [(zone, system_zone)] = self._connection.rows("SELECT @@global.time_zone, @@system_time_zone")
        zone = system_zone if zone == "SYSTEM" else zone
        tables = dictionary.read_tables(self._connection, (names & visible) - denied)
        missing = [
            f'The user may not read all of "{name}". Ask for: {self._grant(quote(name))}' for name in sorted(denied)
        ]
        return Catalog(visible | denied, tables, zone, is_utc(zone)), missing

    def _is_denied(self, table: str) -> bool:
        """Column-level grants hide the other columns from the dictionary; only `*` shows that there are more."""
        try:
            self._connection.run(f"SELECT * FROM {quote(table)} LIMIT 0")
        except SqlError as error:
            if error.code == _BROKEN_VIEW:
                raise
            return error.code in DENIED
        return False

    def _grant(self, tables: str) -> str:
        return f"GRANT SELECT ON {quote(self._database)}.{tables} TO {self._user()};"

    def _user(self) -> str:
        user, _, host = self._connection.rows("SELECT CURRENT_USER()")[0][0].rpartition("@")
        return f"{quote(user)}@{quote(host)}"

    def snapshot(self, top: Use) -> AbstractContextManager[None]:
        return self._connection.snapshot(runs_sql(top), top.session_zone)

    def threads_running(self) -> int:
        return int(self._connection.rows("SHOW GLOBAL STATUS LIKE 'Threads_running'")[0][1])

    def _channels(self) -> list[dict[str, bytes | None]] | None:
        """What it replicates from; None without the grant."""
        try:
            return self._connection.records(
                "SHOW ALL SLAVES STATUS" if self._connection.is_mariadb else "SHOW REPLICA STATUS"
            )
        except SqlError:
            return None

    def _has_read_only(self) -> bool:
        return self._connection.rows("SELECT @@read_only")[0][0] not in ("0", "OFF")

    def replica_lag(self) -> int | None:
        if (channels := self._channels()) is None:
            return None
        behind = "Seconds_Behind_Master" if self._connection.is_mariadb else "Seconds_Behind_Source"
        return max([0, *(int(channel[behind] or 0) - int(channel["SQL_Delay"] or 0) for channel in channels)])

    def log(self) -> Log:
        channels = self._channels()
        is_replica = self._has_read_only() if channels is None else bool(channels)
        return Log(self._connection, self._database, self._user(), is_replica)

    def is_read_only(self) -> bool:
        return self._has_read_only() and self._channels() == []

    def unwatched_load(self) -> str | None:
        """A warning, for what looks like a replica whose lag the user may not see."""
        if self._channels() is not None or not self._has_read_only():
            return None
        grant = "SLAVE MONITOR" if self._connection.is_mariadb else "REPLICATION CLIENT"
        return f"If the source is a replica, its lag is not watched. Ask for: GRANT {grant} ON *.* TO {self._user()};"

    def raw_rows(self, statement: str) -> list[tuple[bytes | None, ...]]:
        return self._connection.raw_rows(statement)

    def fetch(self, use: Use, columns: Sequence[Column], others: Sequence[str], clauses: Sequence[str]) -> Fetched:
        projection = Projection(use, columns, others)
        return projection.read(self._connection.fetch([f"{projection.select} {clause}" for clause in clauses]))

    def fetch_by_parent(self, use: Use, columns: Sequence[Column], clauses: Sequence[str]) -> Fetched | None:
        return read_by_parent(self._connection, use, columns, clauses)

    def fetch_blocks(self, use: Use, others: Sequence[str], clause: str, rows: int) -> Iterator[Fetched]:
        projection = Projection(use, use.columns, others)
        return (projection.read([block]) for block in self._connection.stream(f"{projection.select} {clause}", rows))
