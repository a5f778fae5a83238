"""Rows that are not migrated, documents that are too large, and ids for rows without a key."""

import bson
import pytest
from bson import json_util

from airflow_rdb2mongo.targets.mongo.target import MongoTarget


def test_a_rejected_row_is_kept_until_it_is_mended(world):
    world.sql(
        """CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(5,2), tag VARCHAR(9), secret VARCHAR(20));
           INSERT INTO t VALUES (1, 1, 'ok', 'hunter2'), (2, -1.50, 'ok', 'hunter2'), (3, 1, 'odd', 'hunter2')"""
    )
    world.map(
        """<collection table="t"><omit column="secret"/>
             <field name="x" merge="{secret}" clean="digits"/>
             <field name="y" from="secret" split="-" part="1"><check in="z" else="null"/></field>
             <field name="price"><check min="0"/></field><field name="tag"><check in="ok" else="null"/></field>
           </collection>"""
    )
    for _ in range(2):
        assert world.run().json["headline"] == "done, 1 row not migrated, verified"
        [row], [original] = world.kept(), world.kept("replaced")
        assert (row["row"], row["reason"]) == ({"id": 2, "price": "-1.50", "tag": "ok"}, 'price fails min="0"')
        assert (original["key"], original["field"], original["original"]) == ({"id": 3}, "tag", "odd")
    assert not any(
        b"hunter2" in document for name in world.db.list_collection_names() for document in world.stored(name)
    )
    world.sql("UPDATE t SET price = 2, tag = 'ok'")
    world.assert_matches_oracle(world.run())
    assert world.kept() == world.kept("replaced") == []


def test_a_document_over_16_mib_fails_the_run_and_the_rest_arrives(world):
    world.numbers(17)
    world.sql(
        """CREATE TABLE post (id INT PRIMARY KEY, body LONGBLOB);
           CREATE TABLE photo (id INT PRIMARY KEY, post INT, data LONGBLOB);
           INSERT INTO post VALUES (1, ''), (2, ''), (3, REPEAT('x', 17 << 20));
           INSERT INTO photo SELECT n, 2, REPEAT('y', 1 << 20) FROM numbers"""
    )
    world.map('<collection table="post"><embed name="photos" table="photo" on="post=id"/></collection>')
    outcome = world.run(status=1)
    assert [(problem["key"], problem["field"]) for problem in outcome.collection["problems"]] == [
        ("2", "photos"),
        ("3", "body"),
    ]
    assert "<ref>" in outcome.collection["problems"][0]["message"]
    assert world.db.post.distinct("_id") == [1]
    assert [outcome.accounts[path]["set_aside"] for path in ("post", "post/photos")] == [2, 17]
    [whole] = [
        row for row in MongoTarget(world.db).store("post").audit_rows.read(["set aside"]) if row["row"].get("body")
    ]
    assert whole["row"]["body"] == b"x" * (17 << 20)
    world.map(
        '<collection table="post"><omit column="body"/><ref name="photos" table="photo" on="post=id"/></collection>'
    )
    world.assert_matches_oracle(world.run())
    assert world.db["_rdb2mongo_parts"].count_documents({}) == 0


def test_a_document_of_exactly_16_mib_arrives_and_can_change(world):
    room = 16 * 2**20 - len(bson.encode({"_id": 1, "id": 1, "body": b""}))
    world.sql(f"CREATE TABLE t (id INT PRIMARY KEY, body LONGBLOB); INSERT INTO t VALUES (1, REPEAT('x', {room}))")
    world.map('<collection table="t"/>')
    assert world.run().writes == (1, 0, 0)
    world.sql(f"UPDATE t SET body = REPEAT('y', {room})")
    assert world.run().writes == (0, 1, 0)


def test_object_ids_are_the_same_on_every_run_and_in_references(world):
    world.sql(
        """CREATE TABLE log (who INT, what CHAR(1)); CREATE TABLE who (id INT PRIMARY KEY, name CHAR(1));
           INSERT INTO log VALUES (1, 'a'), (1, 'a'), (1, 'A'), (2, NULL); INSERT INTO who VALUES (1, 'x'), (2, 'y')"""
    )
    world.map(
        '<collection table="who" id="ObjectId"><ref table="log" on="who=id"/></collection><collection table="log"/>'
    )
    world.run()
    ids = {name: world.db[name].distinct("_id") for name in ("who", "log")}
    assert len(ids["log"]) == 4 and sorted(world.db.who.distinct("log")) == ids["log"]
    world.client.drop_database(world.name)
    world.sql("UPDATE who SET name = 'z'")
    world.run("--chunk-rows", 1)
    assert {name: world.db[name].distinct("_id") for name in ids} == ids


@pytest.mark.parametrize(
    ("limit", "rejected", "status"),
    [
        ("", 10, 0),
        ("", 11, 1),
        ("11", 11, 0),
        ("11", 12, 1),
        ("0", 1, 1),
        ("10%", 20, 0),
        ("10 %", 21, 1),
        ("100%", 200, 0),
    ],
)
def test_max_rejects(world, limit, rejected, status):
    world.numbers(200)
    attribute = limit and f'max-rejects="{limit}"'
    world.map(
        f'<collection table="numbers" {attribute}><field name="n"><check min="{rejected + 1}"/></field></collection>'
    )
    assert ("Too many rows" in world.run("--chunk-rows", 70, status=status).text) == bool(status)
    assert len(world.kept()) == rejected


@pytest.mark.parametrize("wrong", ["p", "c", "l"])
def test_a_wrong_rule_empties_nothing(world, wrong):
    world.sql(
        """CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE l (id INT PRIMARY KEY);
           CREATE TABLE c (id INT PRIMARY KEY, p INT, l INT);
           INSERT INTO p VALUES (1), (2); INSERT INTO l VALUES (1); INSERT INTO c VALUES (1, 1, 1), (2, 2, 1)"""
    )
    mapping = """<collection table="p">{p}
                   <embed table="c" on="p=id">{c}<embed name="x" table="l" on="id=l">{l}</embed></embed>
                 </collection>"""
    world.map(mapping.format(p="", c="", l=""))
    world.run()
    before = world.stored("p")
    world.map(mapping.format(**{"p": "", "c": "", "l": "", wrong: '<field name="id"><check min="9"/></field>'}))
    assert f'Too many rows of "{wrong}"' in world.run(status=1).text
    assert world.stored("p") == before


def test_an_omitted_key_is_not_in_the_ledger(world):
    world.sql("CREATE TABLE t (ssn CHAR(8) PRIMARY KEY, n INT); INSERT INTO t VALUES ('hunter21', 1), ('hunter22', 2)")
    world.map('<collection table="t" id="objectid"><omit column="ssn"/></collection>')
    assert world.run("--chunk-rows", 1).collection["chunks"] == 2
    assert not any(
        b"hunter2" in document for name in world.db.list_collection_names() for document in world.stored(name)
    )


def test_a_long_value_is_listed_by_its_length_unless_asked_for(world):
    world.sql(
        """CREATE TABLE t (id INT PRIMARY KEY, n TEXT, fits TEXT, body BLOB);
           INSERT INTO t VALUES (1, 'no', REPEAT('x', 10000), REPEAT('y', 10001)), (2, '2', '', '')"""
    )
    world.map('<collection table="t"><field name="n" type="int"/></collection>')
    world.run()
    row = world.cli("rejects").json["row"]
    assert (row["fits"], row["body"]) == ("x" * 10_000, {"not shown": "10,001 bytes; --json and --csv give them"})
    assert json_util.loads(world.cli("rejects", "--json").out)["rows"][0]["row"]["body"] == b"y" * 10_001
