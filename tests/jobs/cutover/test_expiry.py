"""`expire-after` deletes nothing until the seal, and nothing once the seal is withdrawn."""

from contextlib import contextmanager

import pytest
from pymongo.errors import DuplicateKeyError

from tests.world import wait_for

slow = pytest.mark.slow
CUT_OVER = ("cutover", "--quiet-for", "0s")
MONTH = 30 * 86_400


def load(world, options=""):
    world.sql(
        """CREATE TABLE t (id INT PRIMARY KEY, seen DATE, kind VARCHAR(9));
           INSERT INTO t VALUES (1, '1950-01-01', 'guest'), (2, '2999-01-01', 'guest'), (3, NULL, 'guest'),
                                (4, '2001-01-01', 'member')"""
    )
    indexes = f'<index keys="seen"/><index keys="seen" expire-after="30d" {options}/>'
    world.map(f'<collection table="t">{indexes}</collection>')
    world.run()


def expiries(world):
    return [each.get("expireAfterSeconds") for each in world.db.t.list_indexes() if "seen" in each["key"]]


@contextmanager
def failing(world, command, code):
    """Once, as the server would for a user who lacks the grant."""
    data = {"failCommands": [command], "errorCode": code, "appName": "rdb2mongo"}
    world.client.admin.command("configureFailPoint", "failCommand", mode={"times": 1}, data=data)
    try:
        yield
    finally:
        world.client.admin.command("configureFailPoint", "failCommand", mode="off")


def test_expiry_lasts_from_the_seal_until_it_is_withdrawn(world):
    load(world)
    world.cli(*CUT_OVER, "--dry-run")
    assert expiries(world) == [None]
    world.cli(*CUT_OVER)
    assert expiries(world) == [MONTH]
    assert "expiry has stopped" in world.cli("unseal").text
    assert expiries(world) == [None]
    world.run("--repair")
    with failing(world, "collMod", 13):
        world.cli(*CUT_OVER)
    world.cli("cleanup", "--yes")
    assert expiries(world) == [MONTH]


@slow
def test_verify_excuses_only_what_has_expired(any_world):
    world = any_world
    load(world, """unique="true" partial='{"kind": "guest"}'""")
    world.cli(*CUT_OVER)
    world.client.admin.command("setParameter", 1, ttlMonitorSleepSecs=1)
    try:
        wait_for(lambda: world.db.t.distinct("_id") == [2, 3, 4], 90)
    finally:
        world.client.admin.command("setParameter", 1, ttlMonitorSleepSecs=60)
    with pytest.raises(DuplicateKeyError):
        world.db.t.insert_one(world.db.t.find_one(2) | {"_id": 9})
    assert "1 document expired since the seal" in world.cli("verify").text
    world.cli("status")
    world.db.t.delete_many({"_id": {"$in": [2, 4]}})
    assert [each["key"] for each in world.cli("verify", "--json", status=1).collection["problems"]] == ["2", "4"]
    world.cli("unseal")
    assert world.cli("verify", "--json", status=1).collection["problem_count"] == 3
    world.run("--repair")
    world.assert_documents_match_oracle()


@slow
def test_a_cutover_that_sealed_and_could_not_begin_expiry_is_completed_by_the_next(world):
    load(world)
    with failing(world, "collMod", 8):
        world.cli(*CUT_OVER, status=1)
    for _ in ("it is there", "it was dropped, to be rebuilt"):
        assert "does not expire its documents" in world.cli("status", status=1).text
        assert "does not expire its documents" in world.cli("cleanup", "--yes", status=1).text
        world.db.t.drop_indexes()
    world.cli(*CUT_OVER)
    assert expiries(world) == [MONTH]
    world.cli("status")


@slow
def test_an_expiry_that_has_left_the_mapping_never_begins(world):
    load(world)
    world.map('<collection table="t"/>')
    world.cli("verify")
    world.cli(*CUT_OVER, "--trust-log")
    world.cli("cleanup", "--yes")
    assert expiries(world) == [None]


@slow
def test_expiry_waits_for_the_parts_of_every_mapping(world):
    for table in "abc":
        world.sql(f"CREATE TABLE {table} (id INT PRIMARY KEY, seen DATE); INSERT INTO {table} VALUES (1, '2999-01-01')")

    def as_part(part, *command):
        index = '<index keys="seen" expire-after="30d"/>'
        world.map(f'<collection name="t" table="{part}" part="{part}" id="_part, id">{index}</collection>')
        return world.cli(*command).text

    as_part("a", "run")
    as_part("b", "run")
    assert "until these are sealed: t..@b" in as_part("a", *CUT_OVER, "--accept-unmapped")
    as_part("a", "status")
    assert expiries(world) == [None]
    as_part("b", *CUT_OVER, "--accept-unmapped")
    assert expiries(world) == [MONTH]
    as_part("c", "run")
    assert expiries(world) == [None]
