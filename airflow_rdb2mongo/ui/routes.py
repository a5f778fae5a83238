"""The tab's one route. Airflow leaves a plugin's routes open to anyone, so it is guarded here."""

import json
from collections.abc import Iterator
from typing import Any

from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from airflow.models.serialized_dag import SerializedDagModel
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse

from airflow_rdb2mongo.errors import Rdb2MongoError
from airflow_rdb2mongo.hooks.mongo import TargetHook
from airflow_rdb2mongo.mapping.outline import Outline
from airflow_rdb2mongo.migration.overview import overview
from airflow_rdb2mongo.migration.session import open_database
from airflow_rdb2mongo.report.html import render_page

app = FastAPI(openapi_url=None, dependencies=[Depends(requires_access_dag("GET"))])


@app.get("/dags/{dag_id}")
def page(dag_id: str, request: Request, user: GetUserDep) -> HTMLResponse:
    dag = SerializedDagModel.get_dag(dag_id)
    if dag is None:
        raise HTTPException(404, "There is no such DAG.")
    overviews, errors, with_rows = [], [], _may_edit(request, user)
    for outline in _outlines(dag):
        try:
            with open_database(TargetHook(outline.mongo_conn_id, in_task=False).settings(), outline.target) as db:
                overviews.append(overview(outline, db, with_rows=with_rows))
        except Rdb2MongoError as error:
            errors.append(f'The ledger of "{outline.name}" cannot be read. {error}')
    if not (overviews or errors):
        errors.append("This DAG has no mapping that can be read. Its docs list any mistakes.")
    return HTMLResponse(render_page(overviews, live=True, errors=errors), headers={"Cache-Control": "no-store"})


def _may_edit(request: Request, user: Any) -> bool:
    """Set-aside rows are the source's data, which someone who may only watch the DAG has no other way to see."""
    try:
        requires_access_dag("PUT")(request, user)
    except HTTPException:
        return False
    return True


def _outlines(dag: Any) -> Iterator[Outline]:
    """From the tasks' docs: the API server need not see the mapping files."""
    for text in dict.fromkeys(task.doc_json for task in dag.tasks if (task.doc_json or "").startswith('{"rdb2mongo":')):
        yield Outline.from_json(json.loads(text)["rdb2mongo"])
