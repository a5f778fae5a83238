"""The DAGs of mapping files, and a task group for your own. Parsing reads the files and opens no connection."""

from airflow_rdb2mongo.dag.factory import (
    create_cutover_dag,
    create_dag,
    create_dags,
    create_sync_dag,
    migration_task_group,
)
from airflow_rdb2mongo.operators.assets import collection_asset

__all__ = [
    "collection_asset",
    "create_cutover_dag",
    "create_dag",
    "create_dags",
    "create_sync_dag",
    "migration_task_group",
]
