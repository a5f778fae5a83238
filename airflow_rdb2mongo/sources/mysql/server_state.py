"""The state of a MySQL or MariaDB server, for a cutover."""

from collections.abc import Collection, Sequence

from airflow_rdb2mongo.columns.schema import Table
from airflow_rdb2mongo.sources.mysql.connection import Connection
from airflow_rdb2mongo.sources.mysql.leftovers import leftovers
from airflow_rdb2mongo.sources.mysql.replication import Replication
from airflow_rdb2mongo.sources.mysql.transactions import open_transactions
from airflow_rdb2mongo.sources.server_state import Finding, Leftovers, ServerState


class MySqlState(ServerState):
    has_endless_instants = False

    def __init__(self, connection: Connection, database: str, others: list[str]) -> None:
        """`others` are the further databases that mapped tables are in."""
        self._connection, self._database, self._others = connection, database, others

    def replication(self) -> Finding:
        return Replication(self._connection).finding([self._database, *self._others])

    def open_transactions(self, tables: Sequence[Table] | None) -> Finding:
        found = open_transactions(self._connection, self._database, tables)
        if not found.unknown and (role := Replication(self._connection).role):
            return Finding(found.faults, f"the source is {role}, and does not see those on other servers")
        return found

    def leftovers(self, mapped: Collection[str]) -> Leftovers:
        return leftovers(self._connection, self._database, self._others, mapped)
