"""What delivering one chunk asks of MongoDB."""

import threading

import pytest
from pymongo import MongoClient, monitoring

from airflow_rdb2mongo.engine.door import Door
from tests.interference import Killed


class Deliveries(monitoring.CommandListener):
    """The commands of each call of `Door.deliver`."""

    def __init__(self):
        self.each, self.own = [], threading.local()

    def started(self, event):
        if (commands := getattr(self.own, "commands", None)) is not None:
            commands.append(f"{event.command_name} {event.command[event.command_name]}")

    def succeeded(self, event):
        pass

    def failed(self, event):
        pass


@pytest.fixture
def deliveries(monkeypatch):
    listener, connect, deliver = Deliveries(), MongoClient.__init__, Door.deliver

    def listened_to(*arguments, **named):
        listener.each.append(commands := [])
        listener.own.commands = commands
        try:
            return deliver(*arguments, **named)
        finally:
            listener.own.commands = None

    monkeypatch.setattr(MongoClient, "__init__", lambda *a, **k: connect(*a, **k, event_listeners=[listener]))
    monkeypatch.setattr(Door, "deliver", listened_to)
    monkeypatch.setattr("airflow_rdb2mongo.targets.mongo.store.FENCE_SECONDS", 60)
    return listener.each


def test_a_new_chunk_and_an_unchanged_one(world, deliveries):
    world.numbers(20)
    world.map('<collection name="t" table="numbers"/>')
    world.run("--chunk-rows", 10, "--workers", 1)
    save = "findAndModify _rdb2mongo_chunks"
    lease, totals = "find _rdb2mongo", "update _rdb2mongo"
    assert deliveries[-1] == ["listCollections 1", totals, save, lease, "insert t", "find t", save]
    world.run("--chunk-rows", 10, "--workers", 1)
    assert deliveries[-1] == ["find _rdb2mongo_chunks", "find t", save]


def test_the_ids_and_digests_are_written_once(world, deliveries):
    world.numbers(3000)
    world.map('<collection name="t" table="numbers"/>')
    world.run("--chunk-rows", 3000, "--no-verify")
    world.run("--chunk-rows", 3000)
    assert [each for commands in deliveries for each in commands if "_parts" in each and "find" not in each] == [
        "insert _rdb2mongo_parts"
    ]


def test_rows_that_a_killed_load_set_aside_go_once_they_are_mended(world, monkeypatch):
    def dying(*arguments):
        raise Killed

    world.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0), (2, 5)")
    world.map('<collection table="t" max-rejects="100%"><field name="v"><check min="1"/></field></collection>')
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("airflow_rdb2mongo.engine.door.load", dying)
        world.run()
    assert world.db["_rdb2mongo_rows"].count_documents({}) == 1
    world.sql("UPDATE t SET v = 5")
    world.assert_matches_oracle(world.run())
    assert world.db["_rdb2mongo_rows"].count_documents({}) == 0
