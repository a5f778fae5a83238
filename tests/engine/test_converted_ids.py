"""`id-type`: references agree with it, and two keys that give one `_id` never overwrite each other."""

from unittest import mock
from uuid import UUID

import pytest
from bson import Binary, Int64

from airflow_rdb2mongo.jobs.check import dry_run
from airflow_rdb2mongo.sources.mysql.connection import Connection

slow = pytest.mark.slow
KEY = "0b0e7f2e-5c1a-4c55-9d55-0a1b2c3d4e5f"
# A column, the collection's attributes, and two keys that convert alike. Sync finds each pair in another way.
TWINS = [
    pytest.param("VARCHAR(9)", 'id-type="int"', "1", "01", id="by its field"),
    pytest.param("VARCHAR(36)", 'id-type="uuid" repeat-keys="false"', KEY, KEY.replace("-", ""), id="by spelling"),
    pytest.param(
        "CHAR(36) COLLATE utf8mb4_bin", 'id-type="uuid" repeat-keys="false"', KEY, KEY.upper(), id="by scan", marks=slow
    ),
]


def contents(world):
    return [(each["_id"], each["v"]) for each in world.db.t.find().sort("_id")]


def test_references_hold_the_converted_id_and_a_bad_key_is_set_aside(any_world):
    world = any_world
    world.sql(
        f"""CREATE TABLE t (id VARCHAR(36) PRIMARY KEY, v INT); INSERT INTO t VALUES ('{KEY}', 1), ('nope', 2);
            CREATE TABLE bill (id INT PRIMARY KEY, t VARCHAR(36));
            INSERT INTO bill VALUES (1, '{KEY}'), (2, 'nope')"""
    )
    world.map(
        """<collection table="t" id-type="uuid"/>
           <collection table="bill" id-type="string"><ref name="to" table="t" on="id=t" as="object"/></collection>"""
    )
    world.run()
    converted = Binary.from_uuid(UUID(KEY))
    assert contents(world) == [(converted, 1)]
    assert [(each["_id"], each["to"]) for each in world.db.bill.find().sort("_id")] == [("1", converted), ("2", "nope")]
    assert [each["key"] for each in world.kept()] == [{"id": "nope"}]


@pytest.mark.parametrize("chunk_rows", [pytest.param(100, marks=slow), 2])
def test_two_keys_with_one_id_fail_check_and_run(any_world, chunk_rows):
    world = any_world
    world.sql(
        """CREATE TABLE t (id VARCHAR(9) PRIMARY KEY, v INT);
           INSERT INTO t VALUES ('01', 1), ('02', 2), ('03', 3), ('04', 4), ('05', 5), ('1', 6)"""
    )
    world.map('<collection table="t" id-type="int"/>')
    with mock.patch.object(dry_run, "rows_per_chunk", return_value=chunk_rows):
        assert "have the _id 1" in world.cli("check", "--data", status=1).text
    for _ in range(2):
        said = world.cli("run", "--chunk-rows", chunk_rows, status=1).text
        assert "have the _id 1" in said or "two rows have this _id" in said
    world.sql("DELETE FROM t WHERE id = '01'")
    world.run()
    assert contents(world) == [(1, 6), (2, 2), (3, 3), (4, 4), (5, 5)]


@pytest.mark.parametrize(("column", "attributes", "first", "second"), TWINS)
def test_a_second_spelling_by_sync_neither_overwrites_nor_deletes(world, column, attributes, first, second):
    world.sql(f"CREATE TABLE t (id {column} PRIMARY KEY, v INT); INSERT INTO t VALUES ('{first}', 1)")
    world.map(f'<collection table="t" {attributes} where="v &gt; 0"/>')
    assert ("all keys of its chunk" in world.cli("check").text) == column.endswith("_bin")
    world.run()
    before = world.stored("t")
    for change, status in (
        (f"INSERT INTO t VALUES ('{second}', 0), ('bad', 0)", 0),
        (f"UPDATE t SET v = 2 WHERE id = '{second}'", 1),
        ("DELETE FROM t WHERE v <> 1", 0),
    ):
        world.sql(change)
        said = world.sync(status=0).text if status == 0 else world.cli("sync", status=1).text
        assert ("have the _id" in said) == bool(status)
        assert world.stored("t") == before
    world.sql(f"UPDATE t SET id = '{second}', v = 3")
    assert world.sync().writes == (0, 1, 0)


@slow
def test_spellings_in_different_chunks_clash_or_move(world):
    world.sql(
        """CREATE TABLE t (id VARCHAR(9) PRIMARY KEY, v INT);
           INSERT INTO t VALUES ('01', 1), ('02', 2), ('03', 3), ('04', 4), ('5', 5), ('6', 6)"""
    )
    world.map('<collection table="t" id-type="int"/>')
    world.run("--chunk-rows", 2)
    world.sql("INSERT INTO t VALUES ('1', 9), ('x', 9), ('005', 9)")
    assert world.cli("sync", status=1).text.count("two rows have this _id") == 2
    assert contents(world) == [(n, n) for n in range(1, 7)]
    world.sql("DELETE FROM t WHERE id IN ('01', '005', 'x')")
    world.cli("sync")
    assert contents(world) == [(1, 9), *((n, n) for n in range(2, 7))]
    for command, old, new in (("sync", "02", "2"), ("run", "6", "006")):
        world.sql(f"UPDATE t SET id = '{new}' WHERE id = '{old}'")
        assert world.cli(command, "--json").writes == (0, 1, 0)
    world.cli("verify")
    assert not world.kept()


@slow
def test_a_changed_id_type_replaces_every_document(world):
    world.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2)")
    for attribute, kind in (("", int), ('id-type="long"', Int64), ('id-type="string"', str)):
        world.map(f'<collection table="t" {attribute}/>')
        world.run()
        assert [(type(key), int(key)) for key, _ in contents(world)] == [(kind, 1), (kind, 2)]


@slow
def test_a_group_is_converted(world):
    world.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(3), KEY (v)); INSERT INTO t VALUES (1, '7'), (2, '7')")
    world.map('<collection name="g" table="t" group-by="v" id-type="int"/>')
    world.run()
    world.sql("UPDATE t SET v = '8' LIMIT 1")
    world.cli("sync")
    assert world.db.g.distinct("_id") == [7, 8]
    world.sql("INSERT INTO t VALUES (3, '07')")
    assert "have the _id 7" in world.cli("sync", status=1).text


@slow
@pytest.mark.parametrize(
    ("column", "key", "attributes"),
    [
        ("CHAR(36)", "MD5(n)", 'id-type="uuid" repeat-keys="false"'),
        ("CHAR(36) COLLATE utf8mb4_bin", "MD5(n)", 'id-type="uuid"'),
        ("BINARY(16)", "UNHEX(MD5(n))", 'id-type="uuid" repeat-keys="false"'),
        ("VARCHAR(9)", "n", 'id-type="long"'),
    ],
)
def test_sync_follows_a_converted_key_and_references_to_it_by_key(world, column, key, attributes):
    world.numbers(1000)
    world.sql(
        f"""CREATE TABLE t (id {column} PRIMARY KEY, v INT) SELECT {key} AS id, n AS v FROM numbers;
            CREATE TABLE bill (id INT PRIMARY KEY, t {column}, KEY (t)) SELECT v AS id, id AS t FROM t WHERE v < 4"""
    )
    world.map(f'<collection table="t" {attributes}/><collection table="bill"><field name="t" refers="t"/></collection>')
    world.run()
    world.sql("UPDATE t SET v = -v WHERE v < 3; DELETE FROM t WHERE v = 9")
    world.sql("INSERT INTO bill SELECT 4, id FROM t WHERE v = 7")
    reading = mock.patch.object(Connection, "raw_rows", autospec=True, side_effect=Connection.raw_rows)
    with reading as spy:
        assert world.sync().writes == (0, 2, 1)
    lookups = [call.args[1] for call in spy.call_args_list if call.args[1].startswith("SELECT DISTINCT")]
    assert lookups
    assert all(" IN (" in query for query in lookups)
    assert world.db.t.count_documents({"_id": {"$in": world.db.bill.distinct("t")}}) == 4
