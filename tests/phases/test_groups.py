"""`group-by`."""

import pytest

from airflow_rdb2mongo.chunks.chunk import Span
from airflow_rdb2mongo.engine.pipeline import build
from airflow_rdb2mongo.engine.session import lay_out, open_source
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.phases import extract
from airflow_rdb2mongo.sources.settings import SourceSettings

TICKETS = """
    CREATE TABLE train (id INT PRIMARY KEY, name VARCHAR(9)); INSERT INTO train VALUES (0, 'G0'), (1, 'G1'), (9, 'G9');
    CREATE TABLE t (id INT PRIMARY KEY, who VARCHAR(9), train INT, class ENUM('z', 'a'), day DATE, note TEXT,
        KEY (who));
    INSERT INTO t SELECT n, ELT(1 + n % 9, 'ann', 'ANN', 'ann ', 'Änn', 'bo', '', '张', CONCAT('p', n)),
        NULLIF(n % 4, 3), 1 + n % 2, ELT(1 + n % 3, '2020-01-01', '0000-00-00'), ELT(1 + n % 3, 'x', 'X', 'y')
        FROM numbers"""


def test_groups_match_the_oracle_and_follow_the_source(each_world):
    world = each_world
    world.numbers(45)
    world.sql(TICKETS)
    world.map(
        """<collection name="who" table="t" group-by="who" max-rejects="50%"><ref name="ids" table="t"/></collection>
           <collection name="late" table="t" group-by="who" where="id > 38" id="who">
             <field name="name" from="who" clean="upper"/>
             <embed name="last" table="t" join="inner" where="train = 0" order-by="id desc" limit="2"/>
           </collection>
           <collection name="trains" table="t" group-by="train">
             <omit column="train"/>
             <embed name="about" table="train" on="id=train"/><ref name="who" table="t" value="who" join="inner"/>
           </collection>
           <collection name="classes" table="t" group-by="class"/>
           <collection name="days" table="t" group-by="day"/>
           <collection name="notes" table="t" group-by="note"><ref table="t"/></collection>"""
    )
    world.assert_matches_oracle(outcome := world.run("--chunk-rows", 15))
    assert world.db.who.find_one("ANN")["ids"] == [n for n in range(1, 46) if n % 9 < 4]
    assert [outcome.accounts["who"][name] for name in ("source_rows", "migrated", "left_out")] == [45, 40, 5]
    assert outcome.accounts["who/ids"]["reasons"] == {"no parent: who is NULL": 5}

    mapping = read_mapping(world.path)
    with open_source(mapping, SourceSettings.from_url(world.source.url)) as source:
        collection, span = lay_out(mapping, source)[0], Span("who", "who", 0, None, None)
        chunk = extract.extract(source, collection, span, only="who = 'ann'")
    assert build(chunk).nested.built.bson.to_pylist() == [d for d in world.stored("who") if b"ANN" in d]

    world.sql("DELETE FROM t WHERE who = 'bo' OR CAST(who AS BINARY) = 'ANN'; UPDATE t SET who = 'new' WHERE id = 6")
    world.assert_matches_oracle(outcome := world.run())
    assert outcome.writes == (2, 1, 2)


def test_groups_and_views_on_postgresql(pg_world):
    pg_world.numbers(30)
    pg_world.sql(
        """CREATE COLLATION ci (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
           CREATE TABLE t (id INT PRIMARY KEY, who TEXT COLLATE ci, fare NUMERIC, paid BOOL, card UUID, train BIGINT);
           CREATE INDEX ON t (who); CREATE VIEW v AS SELECT id, train FROM t;
           INSERT INTO t SELECT n, (ARRAY['ann', 'ANN', 'bo', '张'])[1 + n % 5], (ARRAY[1.0, 1.00, 2.5])[1 + n % 3],
               n % 2 = 0, MD5((n % 3)::text)::uuid, NULLIF(n % 4, 0) FROM numbers"""
    )
    grouped = '<collection name="{0}" table="t" group-by="{0}"><ref name="ids" table="t"/></collection>'
    pg_world.map(
        '<collection table="t"><embed name="seen" table="v" on="id"/></collection>'
        + "".join(map(grouped.format, ("who", "fare", "paid", "card", "train")))
        + '<collection table="v" id="id"/><collection name="late" table="v" group-by="train" where="id > 28"/>'
    )
    sizes = pg_world.cli("check", "--json").json["sizes"]
    assert [size["documents"] for size in sizes] == [30, 3, 2, 2, 3, 3, 30, 2]
    pg_world.assert_matches_oracle(pg_world.run("--chunk-rows", 16))
    assert len(pg_world.db.who.find_one("ANN")["ids"]) == 12


def test_a_large_group_is_one_chunk_and_a_huge_one_is_refused(world, monkeypatch):
    monkeypatch.setattr(extract, "MAX_BYTES", 3000)
    world.numbers(200)
    world.sql("CREATE TABLE t (PRIMARY KEY (n), KEY (a)) SELECT n, IF(n > 60, 20, n DIV 2) AS a FROM numbers")
    world.map('<collection table="t" group-by="a"><ref name="all" table="t"/></collection>')
    world.assert_matches_oracle(outcome := world.run())
    assert outcome.collection["chunks"] > 3
    monkeypatch.setattr(extract, "MAX_GROUP_BYTES", 5000)
    assert 'One value of "a" has about' in world.run(status=1).text
    world.map('<collection table="t" group-by="a" where="a != 20"><ref name="all" table="t"/></collection>')
    world.assert_matches_oracle(world.run("--allow-deletes"))


@pytest.mark.parametrize(
    ("attributes", "inside", "status", "phrase"),
    [
        ('group-by="a, b"', "", 2, "group-by takes one column"),
        ('group-by="j"', "", 2, "cannot serve as a key"),
        ('group-by="a"', '<field name="b"/>', 2, '"a" is the only column here'),
        ('group-by="a"', '<ref table="t" on="b"/>', 2, '"a" is the only column here'),
        ('group-by="a"', '<shard key="b"/>', 2, "cannot be in the shard key"),
        ('group-by="a"', "", 0, 'group-by has no index on "a"'),
    ],
)
def test_what_check_says(world, attributes, inside, status, phrase):
    world.sql("CREATE TABLE t (a INT, b INT PRIMARY KEY, j JSON)")
    world.map(f'<collection table="t" {attributes}>{inside}</collection>')
    assert phrase in world.cli("check", status=status).out


def test_a_group_that_is_set_aside_is_listed_once_and_the_ledger_is_whole(world):
    world.sql("CREATE TABLE t (id INT PRIMARY KEY, g INT, KEY (g)); INSERT INTO t VALUES (1, -1), (2, -1), (3, 1)")
    world.map('<collection table="t" group-by="g"><field name="g"><check min="0"/></field></collection>')
    world.run()
    status = world.cli("status", "--json")
    assert (status.accounts["t"]["set_aside"], len(world.kept()), status.collection["outdated"]) == (2, 1, False)
