"""Find an Airflow connection, inside a task or outside one."""

from typing import Any

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_rdb2mongo.errors import UsageError
from airflow_rdb2mongo.hooks.internals import stored_connection


def find_connection(conn_id: str, conn_types: tuple[str, ...], in_task: bool) -> Any:
    try:
        connection = BaseHook.get_connection(conn_id) if in_task else stored_connection(conn_id)
    except AirflowNotFoundException:
        raise UsageError(f'Airflow has no connection "{conn_id}". Add it, or give a URL in its place.') from None
    if connection.conn_type not in conn_types:
        wanted = " or ".join(f'"{name}"' for name in conn_types)
        raise UsageError(f'The connection "{conn_id}" is of type "{connection.conn_type}", not {wanted}.')
    return connection
