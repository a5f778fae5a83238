"""What we use of Airflow beyond its public interface, on a real Airflow. Run these before raising the version cap."""

import json
import os
import re
import shutil
from pathlib import Path

import httpx
import pytest

import airflow_rdb2mongo
from airflow_rdb2mongo.demo.airflow import airflow_home
from airflow_rdb2mongo.demo.process import listening
from tests import dag_rights
from tests.dags import dags_test, python, query
from tests.world import World

PROBE = """from airflow.sdk import DAG, get_current_context, task
from airflow_rdb2mongo.hooks import internals

@task
def probe():
    context = get_current_context()
    internals.trigger_run(context, "next", {"is_dags_test": internals.is_dags_test(context)})
    raise AssertionError("trigger_run returned")

with DAG("probe"):
    probe()
following = DAG("next")
"""
LOOK_UP = """import json
from airflow.models import Connection
from airflow.utils.session import create_session
from airflow_rdb2mongo.hooks.runs import state_outside_a_task
from airflow_rdb2mongo.hooks.source import source_settings
from airflow_rdb2mongo.ledger.lease import DagRun

with create_session() as session:
    session.add(Connection("stored", "mysql", login="reader"))
states = [state_outside_a_task(DagRun("", "probe", run_id)) for run_id in ({!r}, "deleted")]
print(json.dumps([states, source_settings("stored", in_task=False).options["user"]]))
"""


@pytest.fixture(scope="module")
def airflow(default_source, mongo, tmp_path_factory):
    """After one run of the probe, which also stores every DAG in Airflow's database."""
    with (
        World(default_source, mongo, tmp_path_factory.mktemp("shop")) as world,
        airflow_home(default_source, mongo) as airflow,
    ):
        world.numbers(4)
        world.path = airflow.mappings / "shop.xml"
        rule = '<field name="n"><check max="3"/></field>'
        world.map(f'<collection table="numbers" max-rejects="50%">{rule}</collection><sync every="5h"/>')
        world.run()
        (airflow.home / "dags" / "probe.py").write_text(PROBE)
        status, log = dags_test(airflow, "probe")
        assert status == 0, log
        yield airflow


def test_a_task_recognises_dags_test_and_triggers_a_run(airflow):
    [(conf,)] = query(airflow, "SELECT conf FROM dag_run WHERE dag_id = 'next'")
    assert json.loads(conf) == {"is_dags_test": True}


def test_runs_and_connections_are_found_outside_a_task(airflow):
    [(run_id,)] = query(airflow, "SELECT run_id FROM dag_run WHERE dag_id = 'probe'")
    assert python(airflow, LOOK_UP.format(run_id)) == [["success", None], "reader"]


@pytest.mark.slow
def test_the_tab_finds_its_mapping_and_keeps_to_the_rights_on_each_dag(airflow):
    shutil.copy(dag_rights.__file__, airflow.home)
    airflow.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(airflow.home), airflow.env.get("PYTHONPATH")]))
    airflow.env["AIRFLOW__CORE__AUTH_MANAGER"] = "dag_rights.RightsByDag"
    airflow.env["AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS"] += ",guest:viewer"
    (airflow.home / "passwords.json").write_text(json.dumps({"admin": airflow.password, "guest": "guest"}))
    with (
        airflow.command("api-server") as server,
        httpx.Client(base_url=f"{airflow.url}/rdb2mongo/dags", trust_env=False, timeout=120) as http,
    ):

        def log_in(user, password):
            token = http.post(f"{airflow.url}/auth/token", json={"username": user, "password": password}).json()
            http.headers["Authorization"] = f"Bearer {token['access_token']}"

        server.wait_until(lambda: listening(airflow.port), "Airflow's API server")
        assert http.get("rdb2mongo_shop").status_code == 401
        log_in("guest", "guest")
        assert http.get("probe").status_code == 403
        as_reader, as_editor = (http.get(dag).text for dag in ("rdb2mongo_shop", "rdb2mongo_shop_sync"))
        assert "Set-aside rows" in as_reader and "<th>Row</th>" not in as_reader and "<th>Row</th>" in as_editor
        log_in("admin", airflow.password)
        assert "This DAG has no mapping" in http.get("probe").text
        assert http.get("unknown").status_code == 404


def test_no_other_file_imports_airflows_server_side():
    package = Path(airflow_rdb2mongo.__file__).parent
    private = re.compile(r"^ *(from|import) airflow\b(?!\.(sdk|providers|plugins_manager)\b)", re.MULTILINE)
    assert [path.name for path in package.rglob("*.py") if private.search(path.read_text())] == ["internals.py"]
