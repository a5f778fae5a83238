"""One Airflow DAG for each mapping file in the folder that `[rdb2mongo] mappings_folder` names."""

from airflow_rdb2mongo.dag import create_dags

globals().update(create_dags())
