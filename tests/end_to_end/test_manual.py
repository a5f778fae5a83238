"""The manual's commands, examples and links, as they are written there."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from bson import Decimal128

from airflow_rdb2mongo.demo import school
from airflow_rdb2mongo.demo.airflow import airflow_home
from airflow_rdb2mongo.demo.mysql import mysql_server
from tests.end_to_end.test_examples import use_example
from tests.shown_documents import shown_document
from tests.world import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    """Installing is left to test_delivery.py, and `make` targets need only exist."""
    lines = "".join(blocks(page, "sh")).splitlines()
    for target in re.findall(r"^make ([\w-]+)", "\n".join(lines), re.MULTILINE):
        subprocess.run(["make", "-n", target], cwd=ROOT, check=True, capture_output=True)
    return "".join(f"{line}\n" for line in lines if not line.startswith(("make ", "pip ")))


def follow(script, source, mongo, folder, env=None):
    """Only the script defines connections. Without `env`, no Airflow has been set up."""
    script = script.replace("mysql://user:password@localhost", source.url)
    script = script.replace("mongo://localhost", f"mongo://{mongo.address}")
    if env is None:
        env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        env["AIRFLOW_HOME"] = str(folder / "airflow")
    env = {name: value for name, value in env.items() if not name.startswith("AIRFLOW_CONN")}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(["bash", "-exc", script], cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source():
    with mysql_server() as server:
        server.run_script(
            school.DATA.read_text() + "DELETE FROM student WHERE id > 2017100; DELETE FROM mark WHERE id > 2017100"
        )
        yield server


@pytest.fixture
def target(mongo):
    yield mongo
    with mongo.connect() as client:
        for name in ("school", "mydb"):
            client.drop_database(name)


@pytest.mark.slow
def test_the_readme(source, target, tmp_path):
    (tmp_path / "mine.xml").write_text(blocks("README.md", "xml")[0])
    said = follow(commands("README.md"), source, target, tmp_path)
    assert said.count(", verified\n") >= 2 and "go: the migration is sealed" in said


@pytest.mark.slow
def test_migrating_once_and_then_in_airflow(source, target, tmp_path):
    with airflow_home(source, target) as airflow:
        (tmp_path / "dags").symlink_to(ROOT / "dags")
        script = commands("docs/quick-start.md") + commands("docs/airflow.md")
        said = follow(script, source, target, tmp_path, airflow.env)
        assert (airflow.home / "rdb2mongo-reports" / "rdb2mongo_school.html").exists()
    assert "verified, no differences" in said
    assert "done, verified" in (tmp_path / "school.html").read_text()


def test_the_row_and_the_change_that_the_manual_follows(world):
    world.sql(blocks("docs/concepts.md", "sql")[0])
    mapping = blocks("docs/concepts.md", "xml")[0].replace(">shop<", f">{world.name}<")
    world.path.write_text(mapping.replace("<sdb ", '<sdb timezone="UTC" '))
    assert blocks("docs/concepts.md", "text")[0] in world.cli("run").out
    assert world.db.orders.find_one({"_id": 7}) == shown_document(blocks("docs/concepts.md", "js")[0])

    world.sql(blocks("docs/migrate-live.md", "sql")[0])
    assert world.cli("sync").out.startswith(blocks("docs/migrate-live.md", "text")[0])
    assert world.db.orders.find_one({"_id": 7})["lines"][0]["product"]["price"] == Decimal128("9.90")


@pytest.mark.slow
def test_the_runbook(world):
    use_example(world, "logs", "logs")
    world.sql("DELETE FROM log WHERE id > '1'")
    script = commands("docs/migrate-live.md").replace("include/mappings/logs.xml", str(world.path))
    # URLs in place of the connections, which the other tests use, save loading Airflow for each command.
    script = script.replace(" $M", f" $M --source {world.source.url} --target {world.mongo.url}")
    stop, ended = world.folder / "stop", threading.Event()
    script = script.replace("# Stop the writes here.", f"touch {stop}; sleep 1")
    script = script.replace("rdb2mongo unseal", "wait $!; rdb2mongo unseal")
    script = f"trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{script}"

    def application():
        number = 0
        while not (ended.wait(0.12) or stop.exists()):
            number += 1
            world.sql(f"INSERT INTO log VALUES ('new{number}', 'billing', 'web:Order:{number}', '{{}}', NOW())")
            world.db.billing_log_shadow.insert_one({"_id": f"new{number}"})

    writer = threading.Thread(target=application)
    writer.start()
    try:
        said = follow(script, world.source, world.mongo, world.folder)
    finally:
        ended.set()
        writer.join()
    for words in ("verified, no differences", "the application wrote all", "\nno-go\n", "go: the migration is sealed"):
        assert words in said
    assert said.count("NO ") == 1
    world.assert_matches_oracle()


def assert_leads_somewhere(origin, target, anchor):
    assert target.exists(), (origin, target)
    if anchor:
        prose = re.sub(r"```.*?```", "", target.read_text(), flags=re.DOTALL)
        titles = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
        assert anchor in anchors, (origin, target, anchor)


def test_every_link_leads_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            assert_leads_somewhere(page, page.parent / path if path else page, anchor)


def test_every_page_that_the_source_or_an_example_names_exists():
    for folder in ("airflow_rdb2mongo", "benchmarks", "dags", "include"):
        for file in (ROOT / folder).rglob("*"):
            if file.suffix in (".py", ".xsd", ".xml", ".sql", ".html"):
                for path, anchor in re.findall(r"\b(docs/[\w-]+\.md)#?([\w-]*)", file.read_text()):
                    assert_leads_somewhere(file, ROOT / path, anchor)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_no_example_puts_a_password_on_a_command_line():
    """`export` is built into the shell, so no process shows its arguments."""
    for page in PAGES:
        for line in "".join(blocks(page, "sh")).splitlines():
            assert line.startswith("export ") or not re.search(r"://[^/\s]*:[^/\s]*@", line), (page, line)
