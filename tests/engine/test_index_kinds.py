"""The kinds and options of `<index>`, and clustered collections."""

from contextlib import nullcontext

import bson
import pyarrow as pa
import pytest
from pymongo.errors import DuplicateKeyError

from airflow_rdb2mongo.columns.cells import tagged
from airflow_rdb2mongo.columns.fragments import BYTES
from airflow_rdb2mongo.targets.mongo.read_back import CheckedDocuments

slow = pytest.mark.slow
CUT_OVER = ("cutover", "--quiet-for", "0s")
PEOPLE = """
CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(20), state VARCHAR(9) NOT NULL, code INT NOT NULL);
INSERT INTO t VALUES (1, 'Ann@x', 'open', 1), (2, 'bob@x', 'open', 2), (3, NULL, 'shut', 1), (4, NULL, 'shut', 1)
"""
NO_CASE = '<index keys="email" unique="true" ignore-case="true"/>'
WHILE_OPEN = """<index keys="code" unique="true" partial='{"State": "open"}'/>"""


def indexed(world, *indexes, attributes=""):
    world.map(f'<collection table="t" {attributes}>{"".join(indexes)}</collection>')


def test_each_kind_serves_its_queries_and_passes_the_cutover(world):
    world.sql(
        """CREATE TABLE t (id INT PRIMARY KEY, title VARCHAR(30), language VARCHAR(9), place POINT, k INT,
                           `body text` VARCHAR(9), day DATE);
           INSERT INTO t VALUES (1, 'Running dogs', 'Klingon', POINT(2.35, 48.85), 7, 'a', '2020-01-01'),
                                (2, 'A cat', NULL, NULL, 8, 'b', NULL)"""
    )
    indexed(
        world,
        '<index keys="title text, language TEXT, k desc"/><index keys="place 2dsphere"/><index keys="k hashed"/>',
        '<index keys="body text"/><index keys="title" ignore-case="true" locale="FR"/>',
        """<index keys="k" partial='{"day": {"$gte": {"$date": "2019-01-01T00:00:00Z"}}, "$or": [{"k": 7}]}'/>""",
    )
    world.run()
    world.sql("INSERT INTO t (id, title, language) VALUES (3, 'Dogs', 'xx')")
    assert world.sync().writes == (1, 0, 0)
    assert sorted(each["_id"] for each in world.db.t.find({"$text": {"$search": "dog"}})) == [1, 3]
    near = {"$near": {"$geometry": {"type": "Point", "coordinates": [2, 48]}}}
    assert [each["_id"] for each in world.db.t.find({"place": near})] == [1]
    without_case = world.db.t.find({"title": "A CAT"}, collation={"locale": "fr", "strength": 2})
    stats = without_case.explain()["executionStats"]
    assert (stats["nReturned"], stats["totalDocsExamined"]) == (1, 1)
    assert {"k_hashed", "body text_1", "place_2dsphere"} < set(world.db.t.index_information())
    world.cli(*CUT_OVER)


def test_unique_follows_case_and_filter_in_check_and_run(any_world):
    world = any_world
    world.sql(PEOPLE)
    indexed(world, NO_CASE, WHILE_OPEN)
    world.cli("check", "--data")
    world.sql("INSERT INTO t VALUES (5, 'ANN@X', 'shut', 9), (6, NULL, 'open', 2)")
    said = world.cli("check", "--data", status=1).text
    assert "the same email but for case" in said
    assert said.count("the same code") == 1
    said = world.cli("run", status=1).text
    assert "the documents 1 and 5 share a value, ignoring case" in said
    assert "the documents 2 and 6 share a value" in said
    assert "ann@x" not in said.lower()


@slow
def test_rows_swap_values_under_case_and_beside_a_filter(world):
    world.sql(PEOPLE + "; UPDATE t SET email = 'cy@x' WHERE id = 3")
    indexed(world, NO_CASE, WHILE_OPEN)
    world.run()
    # Row 3 has the code of row 1, which is not in its way: it is outside the filter.
    world.sql("UPDATE t SET email = CASE id WHEN 2 THEN 'CY@x' ELSE 'BOB@x' END WHERE id IN (2, 3)")
    world.sync()
    world.assert_documents_match_oracle()
    world.sql("UPDATE t SET state = 'open' WHERE id = 4")
    assert "another document has its code" in world.cli("sync", status=1).text
    assert world.db.t.find_one(4)["state"] == "shut"


@slow
def test_a_changed_option_rebuilds_the_index_and_leaves_no_gap(world):
    world.sql(PEOPLE + "; INSERT INTO t VALUES (5, 'ANN@X', 'shut', 9)")
    indexed(world, '<index keys="email" unique="true"/><index keys="state text"/>', WHILE_OPEN)
    world.run()
    before = set(world.db.t.index_information())
    assert {"email_1", "email_1_unique_partial"} < before
    indexed(world, NO_CASE, '<index keys="email text"/>', WHILE_OPEN.replace('"open"', '{"$in": ["open", "new"]}'))
    assert "cannot be unique" in world.cli("run", status=1).text
    with pytest.raises(DuplicateKeyError):
        world.db.t.insert_one({"email": "bob@x"})
    world.sql("DELETE FROM t WHERE id = 5")
    world.run()
    assert before & set(world.db.t.index_information()) == {"_id_"}
    for document in ({"email": "BOB@X"}, {"state": "new", "code": 2}):
        with pytest.raises(DuplicateKeyError):
            world.db.t.insert_one(document)


def test_geometry_that_the_index_refuses_is_named_and_holds_nothing_else_up(world):
    world.sql(
        """CREATE TABLE t (id VARCHAR(9) PRIMARY KEY, place POINT, note VARCHAR(9));
           INSERT INTO t VALUES ('a', POINT(1, 2), 'secret'), ('b, "c"', POINT(555, 2), 'secret')"""
    )
    indexed(world, '<index keys="place 2dsphere"/>')
    at_build = world.cli("run", status=1).text
    assert 'the document "b, "c"" holds geometry that a 2dsphere index refuses' in at_build
    assert world.db.t.count_documents({}) == 2
    world.sql("UPDATE t SET place = POINT(5, 2) WHERE id <> 'a'")
    world.run()
    world.sql(
        """UPDATE t SET place = POINT(1, 555) WHERE id = 'a';
           INSERT INTO t VALUES ('d', POINT(555, 0), 'secret'), ('e', POINT(3, 3), 'secret')"""
    )
    for command in ("sync", "run"):
        problems = world.cli(command, "--json", status=1).collection["problems"]
        assert sorted(each["key"] for each in problems if "2dsphere" in each["message"]) == ['"a"', '"d"']
        assert not any(word in at_build + str(problems) for word in ("secret", "555"))
        assert [each["place"]["coordinates"] for each in world.db.t.find().sort("_id")] == [[1, 2], [5, 2], [3, 3]]
    world.sql("UPDATE t SET place = POINT(9, 9) WHERE id IN ('a', 'd')")
    world.sync()
    world.assert_documents_match_oracle()


@slow
def test_a_row_without_a_key_keeps_its_last_good_document(world):
    world.sql("CREATE TABLE t (n INT, place POINT); INSERT INTO t VALUES (1, POINT(1, 2)), (2, POINT(3, 4))")
    indexed(world, '<index keys="place 2dsphere"/>')
    world.run()
    before = world.stored("t")
    world.sql("UPDATE t SET place = POINT(555, 2) WHERE n = 1")
    assert "2dsphere index refuses" in world.cli("run", status=1).text
    assert world.stored("t") == before


@slow
def test_an_array_that_only_the_data_has_is_named(world):
    world.sql(
        """CREATE TABLE t (id INT PRIMARY KEY, j TEXT); INSERT INTO t VALUES (1, '{"k": 1}'), (2, '{"k": [1]}')"""
    )
    indexed(world, '<field name="j" type="json"/><index keys="j.k hashed"/>')
    assert "the document 2 holds an array in a key of a hashed index" in world.cli("run", status=1).text


def test_a_clustered_collection_from_load_to_cleanup(world):
    world.sql(PEOPLE)
    world.db.create_collection("t")
    indexed(world, NO_CASE, attributes='clustered="true"')
    assert "exists and is not clustered" in world.cli("run", status=1).text
    assert world.db.list_collection_names() == ["t"]
    world.db.t.drop()
    world.run()
    assert world.db.t.options()["clusteredIndex"]["key"] == {"_id": 1}
    world.sql("UPDATE t SET email = IF(id = 1, 'BOB@x', 'ann@x') WHERE id < 3; DELETE FROM t WHERE id = 4")
    world.sync()
    world.assert_documents_match_oracle()
    world.cli(*CUT_OVER)
    world.cli("cleanup", "--yes")
    world.cli("run", status=1)


@slow
@pytest.mark.parametrize("key", [int, "{:05}".format, lambda n: {"a": n // 10, "b": str(n)}], ids=["n", "s", "ab"])
def test_scattered_documents_of_a_clustered_collection_are_sought_not_scanned(world, key):
    documents = CheckedDocuments(world.db, "t", nullcontext)
    documents.create(clustered=True)
    world.db.t.insert_many({"_id": key(n)} for n in range(3000))
    world.db.command("profile", 2)
    for numbers in ([2999, 0, 1500], range(100, 120)):
        ids = pa.array([tagged(key(n)) for n in numbers], BYTES)
        stored = pa.array([bson.encode({"_id": key(n)}) for n in numbers], BYTES)
        assert sorted(documents.read(ids)) == sorted(stored.to_pylist())
        assert documents.holds(ids).all()
        assert not documents.differing(ids, stored).any()
        documents.delete(ids[1:])
        assert documents.holds(ids).tolist() == [True] + [False] * (len(ids) - 1)
    world.db.command("profile", 0)
    assert 0 < max(each.get("docsExamined", 0) for each in world.db.system.profile.find()) < 100
