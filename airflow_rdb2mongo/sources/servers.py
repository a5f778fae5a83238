"""Connect to a source of either dialect. Only that dialect's driver is loaded."""

from importlib.util import find_spec

from airflow_rdb2mongo.columns.runtime import prepare_process
from airflow_rdb2mongo.errors import UsageError
from airflow_rdb2mongo.sources.settings import SourceSettings
from airflow_rdb2mongo.sources.source import Source


def connect(settings: SourceSettings, database: str, schema: str | None = None) -> Source:
    prepare_process()
    if settings.dialect == "mysql":
        from airflow_rdb2mongo.sources.mysql.source import MySqlSource

        if schema:
            raise UsageError("Only PostgreSQL has schemas, and the source is MySQL or MariaDB.")
        return MySqlSource(settings, database)
    if not find_spec("psycopg"):
        raise UsageError("PostgreSQL needs its driver. Install airflow-rdb2mongo[postgres].")
    from airflow_rdb2mongo.sources.postgres.source import PostgresSource

    return PostgresSource(settings, database, schema)
