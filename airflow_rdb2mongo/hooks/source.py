"""A `mysql` or `postgres` connection as the exact reader's settings. Its database is only a default, for `init`."""

from typing import Any

from airflow_rdb2mongo.errors import UsageError
from airflow_rdb2mongo.hooks.lookup import find_connection
from airflow_rdb2mongo.sources.settings import POSTGRES_OPTIONS, SSL_FILES, SourceSettings, read_timeout

# The rest (charset, cursor, local_infile) would change what is read.
_TAKEN = {"passwd": "password"} | {
    name: name for name in ("user", "host", "port", "ssl", "ssl_mode", "unix_socket", "read_default_group")
}


def source_settings(conn_id: str, in_task: bool = True) -> SourceSettings:
    connection = find_connection(conn_id, ("mysql", "postgres"), in_task)
    dialect, options = ("mysql", _mysql) if connection.conn_type == "mysql" else ("postgresql", _postgres)
    extra = connection.extra_dejson
    timeout = {"read_timeout": read_timeout(extra["read_timeout"])} if "read_timeout" in extra else {}
    return SourceSettings(dialect, options(conn_id, connection) | timeout, default_database=connection.schema or None)


def _mysql(conn_id: str, connection: Any) -> dict[str, Any]:
    """`MySqlHook`'s login, IAM tokens included, with the `ssl_ca`, `ssl_cert` and `ssl_key` that it ignores."""
    from airflow.providers.mysql.hooks.mysql import MySqlHook

    config = MySqlHook(conn_id)._get_conn_config_mysql_client(connection)
    options = {ours: config[theirs] for theirs, ours in _TAKEN.items() if config.get(theirs)}
    extra = connection.extra_dejson
    if files := {key: extra[name] for name, key in SSL_FILES.items() if extra.get(name)}:
        options["ssl"] = (options["ssl"] if isinstance(options.get("ssl"), dict) else {}) | files
    return options


def _postgres(conn_id: str, connection: Any) -> dict[str, Any]:
    login, password, port = connection.login, connection.password, connection.port
    extra = connection.extra_dejson
    if extra.get("iam"):
        try:
            from airflow.providers.postgres.hooks.postgres import PostgresHook
        except ImportError:
            raise UsageError("PostgreSQL needs its provider. Install airflow-rdb2mongo[postgres].") from None
        login, password, port = PostgresHook(conn_id).get_iam_token(connection)
    options = {"host": connection.host or "localhost", "port": port or 5432, "user": login, "password": password}
    options |= {name: extra[name] for name in POSTGRES_OPTIONS if name in extra}
    return {name: value for name, value in options.items() if value}
