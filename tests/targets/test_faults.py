"""A target that dies, changes its primary, lags or refuses in the middle of a run."""

from contextlib import ExitStack, nullcontext

import pyarrow as pa
import pytest
from pymongo import WriteConcern

from airflow_rdb2mongo.columns import encoder
from airflow_rdb2mongo.demo.mongo import mongo_server
from airflow_rdb2mongo.errors import TransientError
from airflow_rdb2mongo.targets.mongo.connection import MongoSettings, connect
from airflow_rdb2mongo.targets.mongo.documents import MongoDocuments
from airflow_rdb2mongo.targets.mongo.lag import replication_lag
from tests.mid_write import PATIENCE, TEST_COMMANDS, holding, struck_run
from tests.servers.mongo import replica_set
from tests.world import World, wait_for

slow = pytest.mark.slow


def with_table(world):
    world.numbers(2000)
    world.map('<collection name="t" table="numbers"/>')
    return world


@pytest.fixture(scope="module")
def replicas():
    with replica_set(TEST_COMMANDS) as made:
        yield made


@pytest.fixture
def replicated(default_source, replicas, tmp_path):
    replicas.wait()
    with World(default_source, replicas, tmp_path) as world:
        yield with_table(world)


def members(world):
    """The primary, then the secondaries."""
    primary = world.client.admin.command("hello")["primary"]
    return sorted(world.mongo.members, key=lambda member: member.address != primary)


def test_a_permanent_refusal_is_not_tried_again(world):
    world.db.create_collection("t")
    world.db.t.create_index([("n", "2dsphere")])
    said = with_table(world).cli("run", status=1).text
    assert "so it was not written" in said and "Trying again" not in said and "{" not in said


def test_a_write_that_lands_after_it_was_looked_for_is_still_ours(world, monkeypatch):
    """As when a shard goes on with a dead mongos's batch, and the user may not see the shard's operations."""
    insert, lost = MongoDocuments.insert, []

    def insert_late(documents, ids, items):
        if not lost:
            lost.append((ids, items))
            raise TransientError("The answer was lost.")
        insert(documents, *lost[0])
        return insert(documents, ids, items)

    monkeypatch.setattr(MongoDocuments, "insert", insert_late)
    outcome = with_table(world).run()
    assert outcome.writes == (2000, 0, 0)
    world.assert_matches_oracle(outcome)


def test_a_lone_server_has_no_lag(world):
    assert replication_lag(world.db) is None


@slow
def test_a_server_is_killed_mid_write_and_restarted(default_source, tmp_path):
    with (
        mongo_server(TEST_COMMANDS) as server,
        World(default_source, server, tmp_path) as world,
        struck_run(with_table(world), world.client),
    ):
        server.restart()


@slow
def test_the_primary_steps_down_mid_write(replicated):
    with members(replicated)[0].connect() as primary, struck_run(replicated, primary):
        primary.admin.command("replSetStepDown", PATIENCE, secondaryCatchUpPeriodSecs=PATIENCE // 2)


@slow
def test_a_write_that_could_be_rolled_back_is_not_read_as_stored(replicated):
    replicated.run()
    documents = MongoDocuments(replicated.db, "t", nullcontext)
    ids = encoder.encode(pa.array([1, -1], pa.int32())).tagged()
    with ExitStack() as stack:
        for member in members(replicated)[1:]:
            direct = stack.enter_context(member.connect())
            wait_for(stack.enter_context(holding(direct, "stopReplProducer")), PATIENCE)
        replicated.db.t.with_options(write_concern=WriteConcern(1)).insert_one({"_id": -1})
        assert [digest is not None for digest in documents.digests(ids)] == [True, False]
    wait_for(lambda: all(documents.digests(ids)), PATIENCE)


@slow
def test_lag_is_that_of_the_last_secondary_that_answers(replicated):
    def lag_after_a_write():
        db.busy.insert_one({})
        return replication_lag(db) or 0

    last, db = members(replicated)[-1], connect(MongoSettings(replicated.mongo.url), replicated.name)
    with db.client, last.connect() as direct:
        db.busy.with_options(write_concern=WriteConcern(3)).insert_one({})
        wait_for(lambda: replication_lag(db) == 0, PATIENCE)
        with holding(direct, "stopReplProducer"):
            wait_for(lambda: lag_after_a_write() >= 3, PATIENCE)
            replicated.cli("throttle", "--max-target-lag", 2)
            outcome = replicated.run("--for", "6s", status=3)
            assert "secondary is over 2 s behind" in outcome.err and outcome.collection["documents"] == 0
            last.kill()
            wait_for(lambda: replication_lag(db) == 0, PATIENCE)
            last.restart()
