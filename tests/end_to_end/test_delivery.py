"""The demo as users get it: installed elsewhere, with its UI, and under Compose."""

import json
import re
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import httpx
import psutil
import pytest
import yaml
from pymongo import MongoClient

from tests.world import ROOT, wait_for

pytestmark = pytest.mark.slow


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


eventually = partial(wait_for, seconds=600)


def test_the_demo_runs_from_a_wheel_and_from_a_git_url(tmp_path):
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, command = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/rdb2mongo"
    call(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    for origin in (next(tmp_path.glob("*.whl")), f"git+{ROOT.as_uri()}"):
        call(pip, "uninstall", "--yes", "airflow-rdb2mongo")
        call(pip, "install", origin)
        result = json.loads(call(command, "demo", "--json", cwd=tmp_path))
        assert result["headline"] == "done, 5 rows not migrated, verified"
        assert (result["document"]["name"], len(result["document"]["mark"])) == ("张晓强", 25)


def test_the_ui_runs_the_dag_retries_one_task_and_stops_on_ctrl_c(tmp_path):
    log = tmp_path / "log"
    with log.open("w") as output:
        command = [sys.executable, "-m", "airflow_rdb2mongo", "demo", "--ui"]
        demo = subprocess.Popen(
            command, stdout=output, stderr=output, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        )
    try:
        eventually(lambda: "Ctrl-C" in log.read_text() or demo.poll() is not None)
        said = log.read_text()
        assert demo.poll() is None, said
        url, password = re.search(r"Airflow: +(\S+) .* password (\S+)", said).groups()
        mappings = Path(re.search(r"Mappings: (\S+)", said)[1])
        target = MongoClient(re.search(r"Target: +(\S+)", said)[1])
        target.drop_database("mydb")
        # A file where the staging folder should be fails extract, until it is taken away.
        staging = mappings.parent.parent / "rdb2mongo-staging"
        staging.rmdir()
        staging.touch()

        api = httpx.Client(base_url=url, timeout=60, trust_env=False)
        token = api.post("/auth/token", json={"username": "admin", "password": password}).json()["access_token"]
        api.headers["Authorization"] = f"Bearer {token}"
        runs = "/api/v2/dags/rdb2mongo_school/dagRuns"
        eventually(lambda: api.post(runs, json={"dag_run_id": "ui", "logical_date": None}).is_success)

        def tasks():
            return {
                task["task_id"]: (task["state"], task["try_number"])
                for task in api.get(f"{runs}/ui/taskInstances").json()["task_instances"]
            }

        eventually(lambda: tasks()["batch.extract"][0] == "up_for_retry" or tasks()["batch.extract"][1] > 1)
        staging.unlink()
        eventually(lambda: api.get(f"{runs}/ui").json()["state"] in ("success", "failed"))
        ended = tasks()
        assert len(ended) == 9 and {state for state, _ in ended.values()} == {"success"}
        assert [task for task, (_, tries) in ended.items() if tries > 1] == ["batch.extract"]
        assert target.mydb.student.count_documents({}) == 2000

        servers = psutil.Process(demo.pid).children(recursive=True)
        listeners = {c.laddr.ip for server in servers for c in server.net_connections() if c.status == "LISTEN"}
        assert listeners == {"127.0.0.1"}
    finally:
        demo.send_signal(signal.SIGINT)
        status = demo.wait(60)
    assert status == 0 and "Traceback" not in log.read_text()
    assert [server for server in psutil.wait_procs(servers, timeout=10)[1] if server.status() != "zombie"] == []
    assert not mappings.exists()


def test_compose_accepts_the_file_and_publishes_only_on_loopback():
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    services = yaml.safe_load(call(*compose, "config", cwd=ROOT))["services"]
    assert set(services) == {"airflow", "mysql", "mongo"}
    assert all("127.0.0.1" in str(port) for service in services.values() for port in service["ports"])
