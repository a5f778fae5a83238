"""All that following a MySQL or MariaDB database takes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from airflow_rdb2mongo.columns.schema import Column, Table
from airflow_rdb2mongo.errors import RefusedError, TransientError
from airflow_rdb2mongo.sources.changes import Cascade, NoLogError, Position
from airflow_rdb2mongo.sources.mysql import dictionary
from airflow_rdb2mongo.sources.mysql.cascades import cascades_into
from airflow_rdb2mongo.sources.mysql.connection import DENIED, Connection
from airflow_rdb2mongo.sources.mysql.engines import Engines
from airflow_rdb2mongo.sources.mysql.keys import Keys
from airflow_rdb2mongo.sources.mysql.positions import Positions
from airflow_rdb2mongo.sources.mysql.replication import Replication
from airflow_rdb2mongo.sources.source import SqlError

if TYPE_CHECKING:
    from airflow_rdb2mongo.sources.mysql.binlog import Binlog


class Log:
    def __init__(self, connection: Connection, database: str) -> None:
        self._connection, self._database, self.keys = connection, database, Keys(connection)
        self.engines, self._replication = Engines(connection, database), Replication(connection)
        grants = f"REPLICATION SLAVE, {'BINLOG MONITOR' if connection.is_mariadb else 'REPLICATION CLIENT'}"
        self._refusal = f"The user may not read the binlog. {connection.ask_for(grants)}"
        is_replica = bool(self._replication.role) or self._replication.may_be_replica
        why = _why_incomplete(self._replication)
        try:
            self._positions = Positions(connection, database, is_replica)
        except SqlError as error:
            if not why:  # A log that is of no use needs no grant.
                raise RefusedError(self._refusal) if error.code in DENIED else error from None
        if why:
            raise NoLogError(why)
        self.retention_seconds = self._positions.retention_seconds

    def end(self) -> Position:
        """Any later read of the tables sees every change before it."""
        if not self._replication.logs_applied and (why := _why_incomplete(Replication(self._connection))):
            raise TransientError(f"The binlog can no longer be followed, because {why}.")
        try:
            return self._positions.end()
        except SqlError as error:
            raise RefusedError(self._refusal) if error.code in DENIED else error from None

    def doubts(self) -> list[str]:
        """The ways in which a followed table may change with no trace that sync would find."""
        found = []
        if self._connection.globals("VARIABLES", ["binlog_format"]).get("binlog_format", "ROW") != "ROW":
            found.append(
                "a statement in another database can change a mapped table unseen, through a trigger, view or "
                "routine: set binlog_format=ROW"
            )
        if self._positions.is_filtered:
            found.append(
                "the binlog leaves out a TRUNCATE or ALTER that is run from a database which it does not log: "
                "remove binlog-do-db and binlog-ignore-db"
            )
        if self._replication.may_have_hidden_channel and not self._replication.logs_applied:
            found.append(
                f"the source has been a replica, and would not log what it applies as one. {self._replication.grant}"
            )
        return found

    def unfit_settings(self) -> list[str]:
        """Those under which sync will often have to compare whole collections."""
        wanted = {"binlog_format": "ROW", "binlog_row_image": "FULL"}
        wanted["log_bin_compress" if self._connection.is_mariadb else "binlog_transaction_compression"] = "OFF"
        found = self._connection.globals("VARIABLES", wanted)
        return [f"{name}={value}" for name, value in wanted.items() if found.get(name, value) != value]

    def cascades_into(self, table: str) -> list[Cascade]:
        return cascades_into(self._connection, table)

    def tables(self, names: Iterable[str]) -> dict[str, Table]:
        return dictionary.read_tables(self._connection, names)

    def depends_on_zone(self, table: str, column: Column) -> bool:
        """Of a generated column."""
        from airflow_rdb2mongo.sources.mysql.expressions import Conversions  # sqlglot takes 0.2 s to import

        conversions = Conversions(self._connection)
        return conversions.in_column(conversions.table(table), column)

    def reader(self, wanted: dict[Table, set[str]]) -> "Binlog":
        """The library is loaded only now: a load needs no more than `end`."""
        from airflow_rdb2mongo.sources.mysql.binlog import Binlog
        from airflow_rdb2mongo.sources.mysql.login import login_for

        login = login_for(self._connection.options, self._connection.uses_tls())
        return Binlog(login, self._database, wanted, self._positions.ignores_case, self._refusal)


def _why_incomplete(replication: Replication) -> str | None:
    unlogged = "that does not log what it applies (log_slave_updates is OFF)"
    if replication.logs_applied:
        return None
    if replication.role:
        return f"the source is {replication.role} {unlogged}"
    if replication.may_be_replica:
        return f"the source may be a replica {unlogged}. {replication.grant.removesuffix(';')}"
    return None
