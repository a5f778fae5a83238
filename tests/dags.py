"""For tests that run a real Airflow."""

import json
import sqlite3
from contextlib import closing


def dags_test(airflow, dag_id, **conf):
    with airflow.command("dags", "test", dag_id, "--conf", json.dumps(conf)) as process:
        return process.child.wait(), process.log.read_text()


def query(airflow, sql):
    with closing(sqlite3.connect(airflow.home / "airflow.db", timeout=30)) as database:
        return database.execute(sql).fetchall()


def task_states(airflow):
    """(state, tries) by (task id, batch)."""
    rows = query(
        airflow, "SELECT task_id, region_index, state, try_number FROM task_instance ORDER BY try_number, start_date"
    )
    return {(task, batch): (state, tries) for task, batch, state, tries in rows}


def fail_once(world, command, collection):
    """MongoDB's own fail point: the next such command finds the server shutting down."""
    data = {"failCommands": [command], "namespace": f"{world.name}.{collection}", "errorCode": 91}
    world.client.admin.command("configureFailPoint", "failCommand", mode={"times": 1}, data=data)
