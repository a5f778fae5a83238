"""Verifying under writes, taking turns, go or no-go, the seal, and the dual-write check."""

import itertools
import subprocess
import threading
from contextlib import contextmanager

import pytest

from airflow_rdb2mongo.demo.airflow import airflow_home
from airflow_rdb2mongo.errors import TransientError
from airflow_rdb2mongo.jobs.sync import command as sync
from airflow_rdb2mongo.jobs.sync import rescan
from airflow_rdb2mongo.targets.mongo.ledger import lease
from tests.dags import Ui, dags_test, query
from tests.world import cli, wait_for

MAPPING = """<sync every="10s"/><collection table="p" max-rejects="100%">
  <field name="v"><check min="0"/></field><embed table="c" on="p=id"/><index keys="v"/>
</collection>"""


@pytest.fixture
def live(world):
    world.numbers(200)
    world.sql(
        """CREATE TABLE p (id INT PRIMARY KEY, v INT); CREATE TABLE c (id INT PRIMARY KEY, p INT, KEY (p));
           INSERT INTO p SELECT n, n FROM numbers; INSERT INTO c SELECT n, n FROM numbers; TRUNCATE numbers"""
    )
    world.map(MAPPING)
    return world


@contextmanager
def meanwhile(step):
    """Call `step` with 1, 2, 3 and so on, until the block ends or the event is set."""
    ended = threading.Event()

    def loop():
        for number in itertools.takewhile(lambda _: not ended.wait(0.02), itertools.count(1)):
            step(number)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield ended
    finally:
        ended.set()
        thread.join()


@contextmanager
def follower(world):
    with subprocess.Popen(world.process("sync", "--follow"), stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def missing(world, *flags, status=1):
    checks = world.cli("cutover", "--json", *flags, status=status).json["checks"]
    return {check["name"].split()[-1]: " ".join(check["missing"]) for check in checks if check["missing"]}


def test_verify_under_writes_reports_damage_and_nothing_in_flight(live):
    def write(number):
        live.sql(
            f"UPDATE p SET v = v + 1 WHERE id IN (1, {100 + number % 50}); INSERT INTO p VALUES ({1000 + number}, 1);"
            f"DELETE FROM p WHERE id = {998 + number}; UPDATE c SET p = {2 + number % 9} WHERE id = 2"
        )

    with follower(live), meanwhile(write):
        live.run("--chunk-rows", 40)
        wait_for(lambda: live.db.p.find_one(1)["v"] > 1 and live.cli("status", "--json").collection["outdated"])
        assert live.cli("verify", "--json").json["headline"].startswith("verified, no differences")
        live.db.p.update_one({"_id": 60}, {"$set": {"v": -5}})
        live.db.p.delete_one({"_id": 70})
        found = live.cli("verify", "--json", status=1).collection
        assert (found["problem_count"], sorted(problem["key"] for problem in found["problems"])) == (2, ["60", "70"])
        live.cli("verify", "--repair")
    live.sql("UPDATE p SET v = 0 WHERE id = 80")
    stored = live.stored("p")
    assert "in flight" in live.cli("verify").out and live.stored("p") == stored
    live.assert_matches_oracle(live.sync())


def test_no_go_lists_what_is_missing(live, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    assert "not started" in missing(live)["complete"]
    live.sql("UPDATE p SET v = -1 WHERE id = 5")
    live.run("--no-verify", "--chunk-rows", 40)
    live.db.p.drop_index("v_1")
    found = missing(live)
    assert found.keys() == {"built", "accepted", "quiet"} and "2 rows" in found["accepted"]
    live.cli("verify")
    live.db.p.create_index("v")
    with meanwhile(lambda number: live.sql(f"UPDATE p SET v = {number} WHERE id = 1")):
        assert missing(live, "--accept-rejects", "--quiet-for", "2s").keys() == {"quiet"}
    document = live.db.p.find_one_and_delete({"_id": 200})
    assert "198 documents, not 199" in missing(live, "--accept-rejects")["verified"]
    live.db.p.insert_one(document)
    live.db.p.update_one({"_id": 2}, {"$set": {"v": 0}})
    live.sql("UPDATE p SET v = 7 WHERE id = 1")
    assert "_id 2" in missing(live, "--accept-rejects")["verified"]
    live.sync("--repair")
    with meanwhile(lambda number: live.sql(f"INSERT INTO numbers VALUES ({1000 + number})")):
        assert not missing(live, "--accept-rejects", "--accept-unmapped", "--quiet-for", "1s", "--dry-run", status=0)
    live.assert_matches_oracle()


def test_go_seals_until_unseal_and_a_later_write_is_an_error(live):
    live.run()
    live.sql("UPDATE p SET v = 0")
    with live.globally(read_only="ON"):
        assert live.cli("cutover").out.endswith("go: the migration is sealed\n")
    live.assert_matches_oracle()
    live.db.p.update_one({"_id": 1}, {"$set": {"v": 99}})
    live.sql("INSERT INTO numbers VALUES (0)")
    live.cli("verify", status=1)
    assert live.cli("status").out.endswith("sealed\n")
    live.cli("cutover")
    live.sql("UPDATE c SET p = 3 WHERE id = 2")
    stored = live.stored("p")
    for command in (["run"], ["run", "--repair"], ["verify", "--repair"], ["sync"], ["sync", "--follow"]):
        assert "sealed" in live.cli(*command, status=1).err
    assert live.stored("p") == stored
    assert "written to since the cutover" in live.cli("status", status=1).out
    assert cli("status", live.path, "--target", live.mongo.url).status == 1
    live.cli("cutover", status=1)
    live.cli("unseal")
    live.run(status=1)
    live.assert_matches_oracle(live.run("--repair"))


def test_a_run_that_starts_as_a_cutover_ends_leaves_the_seal(live, monkeypatch):
    live.run()
    next_epoch = lease.next_epoch

    def after_a_cutover(db):
        monkeypatch.undo()
        live.cli("cutover", "--quiet-for", "0s")
        return next_epoch(db)

    monkeypatch.setattr(lease, "next_epoch", after_a_cutover)
    assert "sealed" in live.cli("run", status=1).err


def test_how_a_follower_ends_when_its_time_is_up(live, monkeypatch):
    live.run()
    assert live.sync("--follow", "--for", "0.5s").json["headline"] == "caught up"
    live.cli("pause")
    live.sql("UPDATE p SET v = 0 WHERE id = 1")
    assert live.sync("--follow", "--for", "0.5s").json["headline"] == "behind"

    def lost(_):
        raise TransientError("The source is gone.")

    monkeypatch.setattr(sync.Live, "catch_up", lost)
    assert "The source is gone" in live.cli("sync", "--follow", "--for", "0.5s", status=1).err


def test_the_dual_write_check_names_the_keys_that_the_application_failed_to_write(live):
    live.run()
    live.db.shadow.insert_one({"_id": -1})
    assert 'Did you mean "shadow"' in live.cli("cutover", "--shadow", "shadw", status=2).err

    def write(number):
        live.sql(f"INSERT INTO p VALUES ({1000 + number}, 1)")
        if number % 5:
            live.db.shadow.insert_one({"_id": 1000 + number})

    with meanwhile(write):
        found = live.cli("cutover", "--json", "--shadow", "shadow", "--for", "2s", status=1).json
    failed = sorted(map(int, found["missing"]))
    assert failed == list(range(failed[0], failed[-1] + 1, 5)) and failed[0] % 5 == 0
    assert abs(5 * len(failed) - found["new_keys"]) < 5 and found["growth"] == found["new_keys"]
    assert found["extra"] == ["-1"]
    live.db.shadow.delete_one({"_id": -1})
    assert "no new key" in live.cli("cutover", "--shadow", "shadow", "--for", "0.1s", status=1).out


@pytest.mark.slow
def test_the_sync_and_cutover_dags(live):
    with airflow_home(live.source, live.mongo) as airflow:
        live.path = airflow.mappings / "live.xml"
        live.map(MAPPING)
        live.run()
        live.sql("UPDATE p SET v = -1 WHERE id = 1")
        status, log = dags_test(airflow, "rdb2mongo_live_sync")
        assert status == 0, log
        live.assert_matches_oracle()
        status, log = dags_test(airflow, "rdb2mongo_live_cutover", quiet_for="0s")
        assert status == 1 and "Accept set-aside rows" in log
        status, log = dags_test(airflow, "rdb2mongo_live_cutover", quiet_for="0s", accept_rejects=True)
        assert status == 0 and "the migration is sealed" in log


@pytest.mark.slow
def test_under_a_scheduler_sync_takes_turns_with_the_load_and_the_seal_waits_for_approval(live):
    with airflow_home(live.source, live.mongo) as airflow:
        live.path = airflow.mappings / "live.xml"
        live.map(MAPPING)
        with airflow.serving():
            load, cutover = Ui(airflow, "rdb2mongo_live"), Ui(airflow, "rdb2mongo_live_cutover")
            load.trigger()
            assert {state for state, _ in load.outcome().values()} == {"success"}
            live.sql("UPDATE p SET v = 0 WHERE id = 1")
            wait_for(lambda: live.db.p.find_one(1)["v"] == 0, 300)
            cutover.trigger(quiet_for="1s", ask_approval=True)
            request = f"{cutover.dag}/dagRuns/ui/taskInstances/approve/-1/hitlDetails"
            wait_for(lambda: cutover.http.get(request).is_success, 300)
            assert "sealed" not in live.cli("status").out
            cutover.http.patch(request, json={"chosen_options": ["Approve"]}).raise_for_status()
            assert {state for state, _ in cutover.outcome().values()} == {"success"}
        assert live.cli("status").out.endswith("sealed\n")
        assert not query(airflow, "SELECT run_id FROM dag_run WHERE state = 'failed'")
