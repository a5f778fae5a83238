"""What Airflow shows of this provider, and its settings."""

from typing import Any


def _setting(description: str, example: str) -> dict[str, Any]:
    return {"description": description, "version_added": None, "type": "string", "example": example, "default": ""}


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-rdb2mongo",
        "name": "rdb2mongo",
        "description": "Move a relational database into nested MongoDB documents, exact and md5-verified.",
        "operators": [{"integration-name": "rdb2mongo", "python-modules": ["airflow_rdb2mongo.operators"]}],
        "config": {
            "rdb2mongo": {
                "description": "Settings of the airflow-rdb2mongo provider.",
                "options": {
                    "mappings_folder": _setting(
                        "Each NAME.xml here is the DAG rdb2mongo_NAME. Default: include/mappings beside the "
                        "DAGs folder.",
                        "/opt/airflow/include/mappings",
                    ),
                    "staging_folder": _setting(
                        "Where tasks hand chunks on: a folder that every worker sees, or an object storage URL such "
                        "as s3://conn_id@bucket/prefix. Default: rdb2mongo-staging in AIRFLOW_HOME.",
                        "/var/tmp/rdb2mongo",
                    ),
                    "reports_folder": _setting(
                        "Where each DAG's report task leaves DAG_ID.html: a folder or an object storage URL. Default: "
                        "rdb2mongo-reports in AIRFLOW_HOME.",
                        "s3://conn_id@bucket/reports",
                    ),
                },
            }
        },
    }
