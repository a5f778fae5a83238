"""The tab's one route. Airflow leaves a plugin's routes open to anyone, so it is guarded here."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from airflow.models.serialized_dag import SerializedDagModel
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse

from airflow_rdb2mongo.engine.session import open_database
from airflow_rdb2mongo.errors import Rdb2MongoError
from airflow_rdb2mongo.hooks.mongo import TargetHook
from airflow_rdb2mongo.hooks.runs import end_leases_of_ended_runs, state_outside_a_task
from airflow_rdb2mongo.jobs.status.overview import overview
from airflow_rdb2mongo.mapping.outline import Outline
from airflow_rdb2mongo.report.html import render_page
from airflow_rdb2mongo.targets.registry import best_effort

app = FastAPI(openapi_url=None, dependencies=[Depends(requires_access_dag("GET"))])


@app.get("/dags/{dag_id}")
def page(dag_id: str, request: Request, user: GetUserDep, download: bool = False) -> HTMLResponse:
    dag = SerializedDagModel.get_dag(dag_id)
    if dag is None:
        raise HTTPException(404, "There is no such DAG.")
    overviews, errors, with_rows = [], [], _may_edit(request, user)
    for carried in _carried(dag):
        if "mistakes" in carried:
            errors.append("\n".join(["This mapping has mistakes:", *carried["mistakes"]]))
            continue
        outline = Outline.from_json(carried)
        try:
            with open_database(TargetHook(outline.mongo_conn_id, in_task=False).settings(), outline.target) as target:
                with best_effort():
                    end_leases_of_ended_runs(target, list(outline.collections), state_outside_a_task)
                overviews.append(overview(outline, target, with_rows=with_rows))
        except Rdb2MongoError as error:
            errors.append(f'The ledger of "{outline.name}" cannot be read. {error}')
    if not (overviews or errors):
        errors.append("This DAG has no mapping.")
    headers = {"Cache-Control": "no-store"}
    if download:
        headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(dag_id, safe='')}.html"
    return HTMLResponse(render_page(overviews, live=not download, errors=errors, in_airflow=True), headers=headers)


def _may_edit(request: Request, user: Any) -> bool:
    """Set-aside rows are the source's data, which someone who may only watch the DAG has no other way to see."""
    try:
        requires_access_dag("PUT")(request, user)
    except HTTPException:
        return False
    return True


def _carried(dag: Any) -> Iterator[dict[str, Any]]:
    """Each mapping's outline or mistakes, from the tasks' docs: the API server need not see the mapping files."""
    for text in dict.fromkeys(task.doc_json for task in dag.tasks if (task.doc_json or "").startswith('{"rdb2mongo":')):
        yield json.loads(text)["rdb2mongo"]
