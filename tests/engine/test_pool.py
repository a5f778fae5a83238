"""Several chunks in flight: the pool itself, and what the servers see of it."""

import signal
import threading
from functools import partial

import pytest

from airflow_rdb2mongo.engine import pool
from airflow_rdb2mongo.sources.mysql.source import MySqlSource
from airflow_rdb2mongo.sources.postgres.source import PostgresSource
from airflow_rdb2mongo.targets.mongo.read_back import CheckedDocuments
from tests.world import cli, wait_for


def test_nested_work_is_done_once_on_all_threads():
    together, done = threading.Barrier(3, timeout=30), []

    def task(name):
        together.wait()
        done.append(name)

    pool.work_through(((partial(task, (outer, inner)) for inner in range(3)) for outer in range(2)), 3)
    assert sorted(done) == [(outer, inner) for outer in range(2) for inner in range(3)]


def test_a_failure_waits_for_the_tasks_that_have_begun_and_begins_no_other():
    begun, done = threading.Event(), []

    def fail():
        begun.wait()
        raise ValueError("first")

    def outlast():
        begun.set()
        with pytest.raises(pool.CalledOff):
            wait_for(pool.stop_if_called_off)
        done.append("outlasted")

    with pytest.raises(ValueError, match="first"):
        pool.work_through(iter([fail, outlast, partial(done.append, "late")]), 2)
    assert done == ["outlasted"]


def test_a_stalled_thread_does_not_hold_up_a_signal(monkeypatch):
    monkeypatch.setattr(pool, "GRACE_SECONDS", 0.1)
    released = threading.Event()

    @pool.on_calling_thread
    def interrupted():
        raise KeyboardInterrupt(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt):
        pool.work_through(iter([released.wait, interrupted]), 2)
    assert not released.is_set()
    released.set()


def numbers(world):
    world.numbers(80)
    (world.folder / "where.py").write_text(
        "import threading\ndef note(rows):\n    return rows.assign(main=threading.current_thread().name)"
    )
    world.map('<collection table="numbers"><python call="where:note"/></collection>')


def connections_that_read(monkeypatch):
    seen = set()
    for kind in (MySqlSource, PostgresSource):

        def snapshot(self, *arguments, own=kind.snapshot, **named):
            seen.add(self)
            return own(self, *arguments, **named)

        monkeypatch.setattr(kind, "snapshot", snapshot)
    return seen


@pytest.mark.parametrize("command", ["run", "verify"])
def test_four_chunks_are_read_back_at_once_and_two_connections_read(any_world, monkeypatch, command):
    numbers(any_world)
    if command == "verify":
        any_world.run("--chunk-rows", 10)
    together, differing = threading.Barrier(4, timeout=30), CheckedDocuments.differing

    def in_fours(*arguments):
        together.wait()
        return differing(*arguments)

    monkeypatch.setattr(CheckedDocuments, "differing", in_fours)
    seen = connections_that_read(monkeypatch)
    assert any_world.cli(command, "--json", "--chunk-rows", 10).collection["verified"]
    assert 1 <= len(seen) <= 2
    assert any_world.db.numbers.distinct("main") == [threading.current_thread().name]


def test_a_user_with_one_connection_is_served_by_it(world):
    numbers(world)
    user = f"{world.name}@'%'"
    world.sql(f"CREATE USER {user} WITH MAX_USER_CONNECTIONS 1; GRANT SELECT ON {world.name}.* TO {user}")
    url = f"mysql://{world.name}@127.0.0.1:{world.source.port}"
    outcome = cli("run", world.path, "--source", url, "--target", world.mongo.url, "--chunk-rows", 5)
    assert (outcome.status, outcome.err, world.db.numbers.count_documents({})) == (0, "", 80)


def test_a_second_connection_to_another_server_is_not_used(world, monkeypatch):
    numbers(world)
    monkeypatch.setattr(MySqlSource, "instance", lambda self: str(id(self)))
    seen = connections_that_read(monkeypatch)
    assert world.run("--chunk-rows", 5).writes == (80, 0, 0)
    assert len(seen) == 1


@pytest.mark.parametrize("rows", [10, 3000])
def test_light_and_heavy_chunks_of_many_collections_share_one_worker_and_one_connection(world, rows):
    """Each write asks the source about `max-rejects`, while other threads wait for the worker."""
    world.numbers(rows)
    world.sql("CREATE TABLE t (n INT PRIMARY KEY, v TEXT) SELECT n, REPEAT('x', 100) AS v FROM numbers")
    world.sql("CREATE VIEW v AS SELECT * FROM t")
    rule = '<field name="n"><check min="2"/></field>'
    world.map("".join(f'<collection name="c{at}" table="v" id="n">{rule}</collection>' for at in range(4)))
    found = world.run("--workers", 1, "--readers", 1).json["collections"]
    assert [(each["documents"], each["verified"]) for each in found] == [(rows - 1, True)] * 4
