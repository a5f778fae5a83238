"""The commands of the README and the quick start, as they are written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_rdb2mongo.demo import school
from airflow_rdb2mongo.demo.airflow import airflow_home
from airflow_rdb2mongo.demo.mysql import mysql_server
from tests.world import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def source():
    with mysql_server() as server:
        server.run_script(
            school.DATA.read_text() + "DELETE FROM student WHERE id > 2017100; DELETE FROM mark WHERE id > 2017100"
        )
        yield server


def follow(page, source, mongo, folder, env=os.environ):
    """Installing is left to test_delivery.py, and `make` targets need only exist."""
    lines = "".join(blocks(page, "sh")).splitlines()
    for target in re.findall(r"^make ([\w-]+)", "\n".join(lines), re.MULTILINE):
        subprocess.run(["make", "-n", target], cwd=ROOT, check=True, capture_output=True)
    script = "\n".join(line for line in lines if not line.startswith(("make ", "pip ")))
    script = script.replace("mysql://user:password@localhost", source.url).replace("mongodb://localhost", mongo.url)
    script = script.replace("mongo://localhost", f"mongo://{mongo.address}")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    try:
        done = subprocess.run(
            ["bash", "-exc", script], cwd=folder, env={**env, "PATH": path}, capture_output=True, text=True, timeout=300
        )
    finally:
        with mongo.connect() as client:
            for name in ("school", "mydb"):
                client.drop_database(name)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_readme(source, mongo, tmp_path):
    (tmp_path / "mine.xml").write_text(blocks("README.md", "xml")[0])
    assert follow("README.md", source, mongo, tmp_path).count(", verified\n") >= 2


def test_the_quick_start(source, mongo, tmp_path):
    with airflow_home(source, mongo) as airflow:
        env = {name: value for name, value in airflow.env.items() if not name.startswith("AIRFLOW_CONN")}
        (tmp_path / "dags").symlink_to(ROOT / "dags")
        said = follow("docs/quick-start.md", source, mongo, tmp_path, env)
        assert (airflow.home / "rdb2mongo-reports" / "rdb2mongo_school.html").exists()
    assert "verified, no differences" in said
    assert "done, verified" in (tmp_path / "school.html").read_text()


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                    page,
                    anchor,
                )
