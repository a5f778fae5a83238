"""Everything that we use of Airflow beyond its public interface, where that has nothing to take its place.

tests/hooks/test_internals.py fails if an upgrade changes any of it, and pyproject.toml caps Airflow's version.
Each import is inside its function, since a task must not load Airflow's server side.
"""

from collections.abc import Callable
from typing import Any

from airflow.sdk import Context


def is_dags_test(context: Context) -> bool:
    """Whether `airflow dags test` started this run. A task sees no sign of that but the user's name."""
    return context["dag_run"].triggering_user_name == "dag_test"


def trigger_run(context: Context, dag_id: str, conf: dict[str, Any]) -> None:
    """End this task as a success, and start a run. Only `TriggerDagRunOperator` can, so it is run within this task."""
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator

    TriggerDagRunOperator(task_id="go_on", trigger_dag_id=dag_id, conf=conf, logical_date=None).execute(context)


def withhold_outlets(context: Context, outlets: list[Any]) -> None:
    """Airflow updates whatever outlets the task has when it ends. tests/dag/test_form.py fails if that changes.

    An `AssetAlias` is the public way, but then no DAG is shown to produce the assets.
    """
    task = context["ti"].task
    task.outlets = [outlet for outlet in task.outlets if outlet not in outlets]


def stored_connection(conn_id: str) -> Any:
    """Outside a task, the task SDK misses the connections in the metadata database."""
    from airflow.models import Connection

    return Connection.get_connection_from_secrets(conn_id)


def stored_run_state(dag_id: str, run_id: str) -> Any:
    """None if the metadata database has no such run."""
    from airflow.models import DagRun

    return next((run.state for run in DagRun.find(dag_id=dag_id, run_id=run_id)), None)


def stored_task_docs(dag_id: str) -> list[str] | None:
    """The `doc_json` of each task that has one. None if the metadata database has no such DAG."""
    from airflow.models.serialized_dag import SerializedDagModel

    dag = SerializedDagModel.get_dag(dag_id)
    return None if dag is None else [task.doc_json for task in dag.tasks if task.doc_json]


def dag_rights() -> tuple[Callable[..., None], Callable[..., bool]]:
    """Two FastAPI dependencies. One refuses a user who may not read the DAG; the other says whether they may edit."""
    from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
    from fastapi import HTTPException, Request

    def may_edit(request: Request, user: GetUserDep) -> bool:
        try:
            requires_access_dag("PUT")(request, user)
        except HTTPException:
            return False
        return True

    return requires_access_dag("GET"), may_edit
