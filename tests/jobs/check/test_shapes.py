"""`check`, `preview`, `schema` and the diagrams on a mapping with every shape."""

import pytest

from airflow_rdb2mongo.dag.docs import describe
from airflow_rdb2mongo.jobs.check import forecast
from airflow_rdb2mongo.mapping.outline import Outline
from airflow_rdb2mongo.mapping.reader import read_mapping
from tests.jobs.schema.handover import Handover

TABLES = """
CREATE TABLE author (id BIGINT PRIMARY KEY, login VARCHAR(20) NOT NULL, seen TIMESTAMP(6) NULL);
CREATE TABLE tag (id INT PRIMARY KEY, label VARCHAR(20) NOT NULL);
CREATE TABLE post (id INT PRIMARY KEY, author_id INT NOT NULL, kind VARCHAR(9), item_id INT);
CREATE TABLE meta (id INT PRIMARY KEY, post_id INT, k VARCHAR(20), v INT);
CREATE TABLE post_tag (post_id INT, tag_id INT, PRIMARY KEY (post_id, tag_id));
CREATE TABLE note (id INT PRIMARY KEY, post_id INT, paid DECIMAL(6, 2), day DATE);
CREATE INDEX meta_post ON meta (post_id); CREATE INDEX note_post ON note (post_id);
INSERT INTO author VALUES (1, 'ann', '2020-01-01 00:00:00.000007'); INSERT INTO tag VALUES (1, 'red'), (2, 'blue');
INSERT INTO post VALUES (1, 1, 'tag', 1), (2, 1, 'author', 1), (3, 9, NULL, 1);
INSERT INTO meta VALUES (1, 1, 'b', 1), (2, 1, 'a', NULL), (3, 1, 'b', NULL), (4, 2, 'a.b', 2), (5, 8, 'c', 3);
INSERT INTO post_tag VALUES (1, 1), (1, 2), (2, 7);
INSERT INTO note VALUES (1, 1, 1.50, '2020-01-01'), (2, 1, 2, NULL), (3, 8, 1, NULL);
"""
MAPPING = """<collection table="author" id="objectid" columns="login"/>
<collection table="post" columns="author_id" names="camel" max-rejects="50%">
  <field name="author_id" refers="author"/>
  <field name="sure" from="author_id" refers="author" else="null"/>
  <embed table="meta" on="post_id=id" as="pivot" key="k" value="v" orphans="lost"/>
  <embed name="tags" table="post_tag" on="post_id=id" value="tag_id"/>
  <embed name="seen" table="author" on="id=author_id" as="object" value="seen"/>
  <embed name="item" table="tag" on="id=item_id" when="kind = 'tag'" columns="id"/>
  <embed name="item" table="author" on="id=item_id" when="kind = 'author'" columns="id"/>
  <aggregate name="notes" table="note" on="post_id=id" calc="COUNT(*)"/>
  <aggregate name="paid" table="note" on="post_id=id" calc="SUM(paid)"/>
  <aggregate name="last" table="note" on="post_id=id" calc="MAX(day)"/>
</collection>"""


@pytest.fixture
def blog(any_world):
    any_world.sql(TABLES)
    any_world.map(MAPPING)
    return any_world


def test_check_and_preview_foretell_the_run(blog):
    checked, dry = blog.cli("check", "--json").json, blog.cli("check", "--data", "--json")
    [warning] = checked["warnings"]
    assert '"author" is not cut into chunks on its key, because "id" is omitted' in warning
    assert blog.dialect != "mysql" or checked["notes"] == []
    assert 'refers="author" finds no document' in blog.cli("check", "--data").out
    first = blog.cli("preview", "--json").json["collections"]
    assert first["post"][0]["source"]["post/notes"] == [{"row": {"COUNT(*)": 2, "(rows)": 2}, "outcome": "migrated"}]
    assert [each["document"]["_id"] for each in first["lost"]] == [5]
    assert "set aside: k cannot be a field's name" in blog.cli("preview").out

    outcome = blog.run()
    assert dry.accounts == outcome.accounts
    for size in checked["sizes"] + dry.json["sizes"]:
        stored = blog.stored(size["collection"])
        assert (size["documents"], size["bytes"]) == (len(stored), sum(map(len, stored)))
    assert first["post"][0]["document"]["meta"] == blog.db.post.find_one({"_id": 1})["meta"]

    blog.cli("report", "-o", blog.folder / "report.html")
    page, mapping = (blog.folder / "report.html").read_text(), read_mapping(blog.path)
    docs = describe(mapping, Outline.of(mapping), "")
    for words in ("a field for each k; holding v; orphans go to lost", "gives SUM(paid)", "refers to author"):
        assert words in page and words in docs
    assert "{ key: value, … }" in page and "[ values ]" in page and "item <- tag: when kind = 'tag'" in docs
    assert "lost <- meta: rows without a parent in post" in docs


@pytest.mark.parametrize("nulls", ["keep", "omit"])
def test_the_validator(blog, nulls):
    blog.map(MAPPING, etl=f'nulls="{nulls}"')
    handover = Handover(blog).enforced()
    assert [each["inserted"] for each in blog.run().json["collections"]] == [1, 3, 1]
    handover.assert_all_pass()
    types, null = handover.types("post"), " null" if nulls == "keep" else "?"
    assert {name: types[name] for name in ("authorId", "sure", "tags[]", "seenMicros", "notes", "paid")} == {
        "authorId": "int objectId",
        "sure": f"objectId{null}",
        "tags[]": "int",
        "seenMicros": "int?",
        "notes": "long",
        "paid": f"decimal string{null}",
    }
    good = blog.db.post.find_one({"_id": 1})
    for change in ({"meta": {"a": "1"}}, {"meta": {"a": [[1]]}}, {"item": {"id": "1"}}, {"item": 1}, {"notes": None}):
        assert handover.refuses("post", good | change), change
    went = {(row["table"], row["column"], row["field"], row["note"]) for row in handover.columns}
    assert went >= {
        ("meta", "k", "meta", "gives the keys"),
        ("meta", "v", "meta.*", ""),
        ("note", "*", "notes", "COUNT(*)"),
        ("note", "paid", "paid", "SUM(paid)"),
        ("post", "author_id", "authorId", "refers to author"),
    }


def test_rows_that_are_only_counted_add_nothing_to_the_forecast(world, monkeypatch):
    monkeypatch.setattr(forecast, "SMALL_ROWS", 10)
    monkeypatch.setattr(forecast, "ROWS_A_SAMPLE", 2)
    world.numbers(400)
    world.sql(
        "CREATE TABLE hit (id INT PRIMARY KEY, n INT, KEY (n)) SELECT a.n * 400 + b.n AS id, 7 AS n "
        "FROM numbers a, numbers b WHERE a.n < 20"
    )
    world.map('<collection table="numbers"><aggregate name="hits" table="hit" on="n" calc="COUNT(*)"/></collection>')
    [size] = world.cli("check", "--json").json["sizes"]
    assert not size["exact"] and size["bytes"] == size["documents"] * size["largest_bytes"] > 0


def test_joins_without_an_index_are_named(world):
    world.sql(TABLES + "DROP INDEX note_post ON note")
    world.map(
        """<collection table="author"/><collection table="post"><field name="kind" refers="author" on="login"/>
           <aggregate name="notes" table="note" on="post_id=id" calc="COUNT(*)"/></collection>"""
    )
    said = world.cli("check").out
    assert "refers= matches author (login), which has no index" in said and "The join on note (post_id)" in said


def test_an_aggregate_that_is_corrected_is_shown_in_a_dry_run(world):
    world.sql(TABLES + "UPDATE note SET day = '2020-05-00'")
    world.map(MAPPING)
    assert "MAX(day)" in world.cli("check", "--data").out
    Handover(world).enforced()
    world.run()
    assert world.db.post.find_one({"_id": 1})["last"] == "2020-05-00"
