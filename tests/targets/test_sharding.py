"""`<shard>`, through a real mongos with two shards and access control."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from bson import Int64

from airflow_rdb2mongo.ledger.lease import Holder
from airflow_rdb2mongo.targets.mongo.connection import MongoSettings, connect
from airflow_rdb2mongo.targets.mongo.documents import WRITE_COMMENT
from airflow_rdb2mongo.targets.mongo.target import MongoTarget
from benchmarks.examples import look_up_costs
from tests.end_to_end.test_examples import use_example
from tests.mid_write import PATIENCE, TEST_COMMANDS, holding, struck_run
from tests.servers.mongo import sharded_cluster
from tests.world import World, cli, wait_for

slow = pytest.mark.slow
BY_COLUMN = '<field name="at.region" from="region"/><shard key="region" hashed="true"/>'


@pytest.fixture(scope="module")
def cluster():
    with sharded_cluster(TEST_COMMANDS) as made:
        yield made


@pytest.fixture
def sharded(default_source, cluster, tmp_path):
    with World(default_source, cluster, tmp_path) as world:
        world.numbers(2000)
        world.sql(
            """CREATE TABLE t (region INT, n INT, v INT, PRIMARY KEY (region, n))
               SELECT n % 20 AS region, n, n AS v FROM numbers WHERE n <= 100"""
        )
        yield world


def shard(world, inside, attributes=""):
    world.map(f'<collection table="t" {attributes}>{inside}</collection>')


def counts_by_shard(world):
    return [each["count"] for each in world.db.t.aggregate([{"$collStats": {"count": {}}}])]


def test_a_target_that_is_not_a_mongos_is_refused_before_any_write(world):
    world.numbers(3)
    world.map('<collection table="numbers"/>\n<collection name="t" table="numbers"><shard key="n"/></collection>')
    for command in ("check", "run"):
        assert "mapping.xml:4: <shard> needs a sharded cluster" in world.cli(command, status=1).text
    assert world.db.list_collection_names() == []


@slow
@pytest.mark.parametrize(
    "inside",
    [
        '<shard key="_id" hashed="true"/>',
        '<shard key="_id.region" hashed="true"/>',
        BY_COLUMN,
    ],
    ids=["id", "part of id", "column"],
)
def test_every_kind_of_write_reaches_its_shard(sharded, inside):
    shard(sharded, inside)
    assert sharded.run().writes == (100, 0, 0)
    counts = counts_by_shard(sharded)
    assert len(counts) == 2 and all(counts)
    sharded.sql("UPDATE t SET v = -v WHERE n <= 30; DELETE FROM t WHERE n > 90; INSERT INTO t VALUES (77, 1, 1)")
    sharded.assert_matches_oracle(outcome := sharded.run())
    assert outcome.writes == (1, 30, 10)

    sharded.db.t.delete_many({"n": {"$in": list(range(40, 50))}})
    sharded.db.t.update_many({"n": {"$gt": 80}}, {"$set": {"extra": True}})
    assert sharded.run(status=1).collection["problem_count"] == 20
    sharded.assert_matches_oracle(sharded.run("--repair"))
    sharded.db.t.insert_one({"_id": {"region": 5, "n": -1}})
    assert sharded.cli("verify", "--json").collection["foreign"] == 1


@slow
def test_an_id_stays_unique_where_shards_would_not_see_to_it(sharded):
    shard(sharded, '<shard key="region"/>', 'existing="keep"')
    sharded.db.t.insert_one({"_id": "theirs"})
    sharded.run()
    admin, name = sharded.client.admin, f"{sharded.name}.t"
    home = sharded.client.config.databases.find_one(sharded.name)["primary"]
    away = sharded.client.config.shards.find_one({"_id": {"$ne": home}})["_id"]
    admin.command("moveRange", name, min={"region": 10}, toShard=away)
    sharded.db.t.insert_one(theirs := {"_id": {"region": Int64(1), "n": 500.0}, "region": 99})
    sharded.sql("INSERT INTO t VALUES (1, 499, 0), (1, 500, 0), (1, 501, 0)")
    outcome = sharded.run(status=1)
    assert [(each["kind"], each["key"]) for each in outcome.collection["problems"]] == [
        ("foreign", '{"region": 1, "n": 500}')
    ]
    # The range that moved has left copies behind, which are nobody's documents.
    assert sum(counts_by_shard(sharded)) > 104 and outcome.collection["foreign"] == 2
    assert list(sharded.db.t.find({"_id": theirs["_id"]})) == [theirs]

    sharded.db.t.delete_many({"_id": {"$in": [theirs["_id"], "theirs"]}})
    sharded.db.t.update_one({"region": 2, "n": 2}, {"$set": {"region": 50}})
    sharded.db.t.update_one({"region": 3, "n": 3}, {"$set": {"region": 51}})
    sharded.sql("UPDATE t SET v = 0 WHERE n = 3")
    sharded.assert_matches_oracle(sharded.run("--repair"))

    sharded.db.t.insert_one({"_id": {"region": 4, "n": 4}, "region": 99})
    sharded.sql("DELETE FROM t WHERE n = 4")
    assert "Two shards each hold" in sharded.run("--repair", status=1).text
    assert sharded.db.t.count_documents({"_id.n": 4}) == 2


@slow
def test_two_rows_that_swap_unique_values_are_both_written(sharded):
    sharded.sql("UPDATE t SET v = NULL WHERE n IN (2, 22)")
    shard(sharded, BY_COLUMN + '<index keys="at.region, v" unique="true"/>')
    sharded.run()
    sharded.sql("UPDATE t SET v = 22 - v WHERE n IN (1, 21)")
    sharded.assert_matches_oracle(sharded.run())
    assert sharded.db.t.index_information()["at.region_1_v_1_unique_partial"]["unique"]


@slow
@pytest.mark.parametrize("key", ['key="_id"', 'key="n" hashed="true"'])
def test_a_clustered_collection_with_converted_ids_and_expiry(sharded, cluster, key):
    """The cutover is by a user who lacks collMod."""
    sharded.sql("ALTER TABLE numbers ADD v INT, ADD day DATE NOT NULL DEFAULT '2999-01-01'")
    collection = '<collection name="t" table="numbers" id-type="long" clustered="true">{}</collection>'
    if "hashed" not in key:  # It is sharded once it is loaded.
        sharded.map(collection.format(""))
        sharded.run()
    sharded.map(collection.format(f'<shard {key}/><index keys="day" expire-after="1d"/>'))
    sharded.run()
    assert "clusteredIndex" in sharded.db.t.options()
    assert sharded.client.config.collections.find_one(f"{sharded.name}.t")
    sharded.sql("UPDATE numbers SET v = 1 WHERE n IN (2, 1000, 1999); DELETE FROM numbers WHERE n IN (5, 1500)")
    sharded.sql("INSERT INTO numbers (n) VALUES (-1), (9999)")
    assert sharded.sync().writes == (2, 3, 2)
    sharded.assert_documents_match_oracle()

    roles = [{"role": "readWrite", "db": sharded.name}, {"role": "read", "db": "config"}]
    sharded.client.admin.command("createUser", sharded.name, pwd="secret", roles=roles)
    target = f"mongodb://{sharded.name}:secret@{cluster.router.address}"
    cut_over = ["cutover", "--quiet-for", "0s", "--accept-unmapped"]
    for command, seconds in ((cut_over, 86_400), (["unseal"], None)):
        outcome = cli(*command, sharded.path, "--source", sharded.source.url, "--target", target)
        assert outcome.status == 0, outcome.text
        assert sharded.db.t.index_information()["day_1_expiring_86400s"].get("expireAfterSeconds") == seconds


@slow
def test_the_railway_example(sharded):
    use_example(sharded, "railway", "railway")
    assert [each["documents"] for each in sharded.run().json["collections"]] == [10_000, 2000]
    own = sharded.db.ticket.find({"passenger": "P0000042"}).sort("_id")
    assert sharded.db.passenger_tickets.find_one("P0000042")["tickets"] == [ticket["_id"] for ticket in own]
    costs = {
        name: (shards, examined) for name, (shards, _, examined, _) in look_up_costs(sharded.db, "P0000042").items()
    }
    assert costs["no index"] == (2, 10_000) and costs["inverted index: the passenger"] == (1, 1)
    assert costs["inverted index: their tickets"][1] == 5


@slow
def test_grants_and_other_keys_are_named(sharded, cluster):
    def as_user(command, status):
        target = f"mongodb://{sharded.name}:secret@{cluster.router.address}"
        outcome = cli(command, sharded.path, "--source", sharded.source.url, "--target", target)
        assert outcome.status == status, outcome.text
        return outcome.text

    admin = sharded.client.admin
    admin.command("createUser", sharded.name, pwd="secret", roles=[{"role": "readWrite", "db": sharded.name}])
    shard(sharded, '<shard key="region, n"/>')
    for command in ("check", "run"):
        assert "needs the action enableSharding" in as_user(command, 1)
    assert sharded.db.list_collection_names() == []
    shard(sharded, '<index keys="region, n"/>')
    as_user("run", 0)

    privileges = [
        {"resource": {"db": sharded.name, "collection": ""}, "actions": ["enableSharding"]},
        {"resource": {"db": "config", "collection": "collections"}, "actions": ["find"]},
    ]
    admin.command("createRole", sharded.name, privileges=privileges, roles=[])
    admin.command("grantRolesToUser", sharded.name, roles=[sharded.name])
    shard(sharded, '<shard key="region, n"/><index keys="region, n"/>')
    as_user("run", 0)
    shard(sharded, '<shard key="region, n"/>')
    as_user("run", 0)
    assert sharded.client.config.collections.find_one(f"{sharded.name}.t")["key"] == {"region": 1, "n": 1}
    sharded.assert_matches_oracle()

    shard(sharded, '<shard key="n, region"/>')
    for command in ("check", "run"):
        assert ':3: "t" is already sharded on region, n, not on n, region' in as_user(command, 1)
    shard(sharded, "")
    assert "the mapping does not say so" in as_user("run", 1)
    admin.command("revokeRolesFromUser", sharded.name, roles=[sharded.name])
    assert "needs find on config.collections" in as_user("check", 1)
    as_user("verify", 0)


@slow
def test_a_new_lease_waits_for_a_write_that_only_a_shard_still_has(sharded, cluster):
    # The ledger is kept on the other shard, where the fail point does not hold its updates.
    sharded.client.admin.command("enableSharding", sharded.name, primaryShard="config")
    shard(sharded, '<shard key="_id" hashed="true"/>')
    sharded.run()
    db = connect(MongoSettings(cluster.url), sharded.name)
    with db.client, cluster.connect_to(cluster.shards[1]) as direct, ThreadPoolExecutor() as pool:
        with holding(direct, "hangDuringBatchUpdate") as is_reached:
            pool.submit(direct[sharded.name].t.update_many, {}, {"$set": {"v": 0}}, comment=WRITE_COMMENT)
            wait_for(is_reached, PATIENCE)
            taking = pool.submit(MongoTarget(db).ledger.leases.take, ["t"], Holder("next", "next", one_process=False))
            wait_for(lambda: MongoTarget(db).ledger.leases.active_holder(["t"]), PATIENCE)
            assert not wait([taking], timeout=2).done
        taking.result(PATIENCE)
        assert direct[sharded.name].t.distinct("v") == [0]


@slow
@pytest.mark.parametrize("victim", ["mongos", "shard"])
def test_a_server_of_the_cluster_is_killed_mid_write(sharded, cluster, victim):
    sharded.map('<collection name="t" table="numbers"><shard key="n" hashed="true"/></collection>')
    with cluster.connect_to(cluster.shards[1]) as direct, struck_run(sharded, direct):
        (cluster.router if victim == "mongos" else cluster.shards[1]).restart()
