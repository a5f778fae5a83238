"""`chunk-by`, and chunks that stay light however the data is skewed."""

import pytest

from airflow_rdb2mongo.engine.session import lay_out, open_source
from airflow_rdb2mongo.jobs.run import command as run
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.phases import extract
from airflow_rdb2mongo.phases.extract import scan
from airflow_rdb2mongo.sources.settings import SourceSettings
from tests.variants import slow_except
from tests.world import ROOT

INCLUDE = ROOT / "include"


@pytest.fixture
def light(monkeypatch):
    """A limit of 40 kB a chunk in place of 48 MiB."""
    monkeypatch.setattr(extract, "MAX_BYTES", 40_000)


def chunk_sizes(world, collection):
    return [
        record["documents"] for record in world.db["_rdb2mongo_chunks"].find({"_id": {"$regex": f"^{collection}\\$"}})
    ]


@pytest.mark.slow
def test_the_log_example(world):
    world.sql((INCLUDE / "data" / "logs.sql").read_text().partition("USE applog;")[2])
    world.path.write_text((INCLUDE / "mappings" / "logs.xml").read_text().replace(">applog<", f">{world.name}<"))
    outcome = world.run("--chunk-rows", 4000)
    assert [(a["migrated"], a["left_out"]) for a in outcome.accounts.values()] == [(10_000, 10_000)] * 2
    document = world.db.search_log.find_one({"_id": "c4ca4238a0b923820dcc509a6f75849b"})
    assert (document["key"], document["value"]) == (
        {"system": "api", "class": "User", "id": 1},
        {"level": "info", "ms": 1},
    )


@pytest.mark.parametrize(
    ("key", "id_rule"),
    [
        ("", 'id="id"'),
        pytest.param("PRIMARY KEY", "", marks=pytest.mark.slow),
        pytest.param("", "", marks=pytest.mark.slow),
    ],
)
def test_one_value_larger_than_a_chunk_is_cut_and_rows_may_move(each_world, light, key, id_rule):
    each_world.numbers(1500)
    each_world.sql(
        f"""CREATE TABLE t (id VARCHAR(32) NOT NULL {key}, at DATETIME, KEY (at));
            INSERT INTO t SELECT MD5(n), CASE WHEN n < 20 THEN NULL WHEN n < 30 THEN '0000-00-00'
                WHEN n < 1400 THEN '2020-01-01' ELSE FROM_UNIXTIME(1600000000 + n) END FROM numbers"""
    )
    each_world.map(f'<collection table="t" chunk-by="at" {id_rule}/>')
    each_world.assert_matches_oracle(each_world.run("--chunk-rows", 50))
    assert max(chunk_sizes(each_world, "t")) <= 40_000 // 48
    assert each_world.run("--chunk-rows", 50).writes == (0, 0, 0)
    each_world.sql("UPDATE t SET at = IF(at IS NULL, '2030-01-01', NULL) WHERE id IN (MD5(1), MD5(700), MD5(1500))")
    outcome = each_world.run()
    assert outcome.writes == ((0, 3, 0) if key or id_rule else (3, 0, 3))
    each_world.assert_matches_oracle(outcome)
    each_world.cli("verify")


@pytest.mark.slow
def test_wide_rows_busy_parents_and_large_lookups_after_the_sample_are_cut(world, light):
    world.numbers(2000)
    world.sql(
        """CREATE TABLE p (id INT PRIMARY KEY, body BLOB, l INT); CREATE TABLE c (id INT PRIMARY KEY, p INT, KEY (p));
           CREATE TABLE l (id INT PRIMARY KEY, body BLOB); INSERT INTO l VALUES (1, REPEAT('l', 9000));
           INSERT INTO p SELECT n, IF(n BETWEEN 301 AND 320, REPEAT('x', 9000), ''), IF(n > 380, 1, NULL)
               FROM numbers WHERE n <= 400;
           INSERT INTO c SELECT n, IF(n < 1900, 350, n - 1899) FROM numbers"""
    )
    world.map('<collection table="p"><embed table="c" on="p=id"/><embed name="x" table="l" on="id=l"/></collection>')
    assert world.cli("check", "--data", "--json").accounts["p/c"]["migrated"] == 2000
    world.assert_matches_oracle(world.run())
    lows = sorted(int(record["low"][0]) for record in world.db["_rdb2mongo_chunks"].find() if record["low"])
    assert {350, 351} <= set(lows)
    assert all(sum(first <= low <= first + 20 for low in lows) >= 4 for first in (301, 381))
    assert world.run().writes == (0, 0, 0)


def test_chunk_by_needs_an_index(world):
    world.sql("CREATE TABLE t (id INT PRIMARY KEY, at DATE)")
    world.map('<collection table="t" chunk-by="at"/>')
    assert "needs a column that starts an index" in world.cli("check", status=2).out


@pytest.mark.parametrize(
    "key", ["n", "CONCAT('中', n)", "UNHEX(MD5(n))", "TIMESTAMP '2020-01-01 00:00:00' + INTERVAL n HOUR"]
)
def test_rows_that_move_while_the_run_goes_on_keep_their_documents(world, monkeypatch, key):
    world.numbers(40)
    world.sql(f"CREATE TABLE t (PRIMARY KEY (id), KEY (upd)) SELECT {key} AS id, n, n AS upd FROM numbers")
    world.map('<collection table="t" chunk-by="upd"/>', sdb='timezone="Asia/Shanghai"')
    world.run("--chunk-rows", 10)
    # Row 1 moves before the run. Its new chunk is read again at the end, after more rows have come and gone.
    world.sql("UPDATE t SET upd = 15 WHERE n = 1; DELETE FROM t WHERE n = 40")
    finish = run.finish

    def finish_after_writes(session):
        world.sql("UPDATE t SET upd = 15 WHERE n = 25; UPDATE t SET upd = 100 WHERE n IN (12, 13)")
        return finish(session)

    with monkeypatch.context() as patch:
        patch.setattr(run, "finish", finish_after_writes)
        outcome = world.run("--chunk-rows", 10)
    assert sorted(world.db.t.distinct("n")) == list(range(1, 40)) and outcome.collection["foreign"] == 0
    world.assert_matches_oracle(world.run())


def rows_read(world):
    with world.source.connect() as connection, connection.cursor() as cursor:
        cursor.execute(
            "SHOW GLOBAL STATUS WHERE Variable_name REGEXP '^Handler_(read_(next|prev|rnd_next)|icp_attempts)$'"
        )
        return sum(int(value) for _, value in cursor.fetchall())


KEYS = {
    "sparse and unsigned": ("a BIGINT UNSIGNED, PRIMARY KEY (a)", "n * 1500000000000 + 9000000000000000000", ""),
    "composite": ("a INT, PRIMARY KEY (a, n)", "n % 3", ""),
    "case-insensitive": ("a VARCHAR(40), PRIMARY KEY (a)", "IF(n % 2, UPPER(MD5(n)), MD5(n))", ""),
    "latin1": ("a VARCHAR(40) CHARACTER SET latin1, PRIMARY KEY (a)", "CONCAT('é', n)", ""),
    "binary": ("a BINARY(16), PRIMARY KEY (a)", "UNHEX(MD5(n))", ""),
    "enum": ("a ENUM('z', 'm', 'a'), PRIMARY KEY (a, n)", "1 + n % 3", ""),
    "microsecond": ("a DATETIME(6), PRIMARY KEY (a)", "TIMESTAMP '2020-01-01 00:00:00' + INTERVAL n MICROSECOND", ""),
    "ties and nulls": ("a INT, KEY (a)", "NULLIF(n DIV 40, 0)", 'chunk-by="a" id="n"'),
    "no index": ("a VARCHAR(40)", "MD5(n)", ""),
    "view": ("a VARCHAR(40), PRIMARY KEY (a)", "MD5(n)", ""),
    "view with chunk-by": ("a VARCHAR(40), PRIMARY KEY (a)", "MD5(n)", 'chunk-by="a"'),
    "groups": ("a INT, KEY (a)", "n", 'group-by="a"'),
}


@pytest.mark.parametrize("kind", slow_except(KEYS, "composite", "ties and nulls", "no index", "view", "groups"))
def test_the_source_reads_each_row_a_fixed_number_of_times(each_world, kind):
    """If a chunk cost more the later it came, 40 chunks would read each row at least 20 times for each query."""
    definition, value, attributes = KEYS[kind]
    each_world.numbers(4000)
    each_world.sql(
        f"""CREATE TABLE t (n INT, note CHAR(9), {definition});
            INSERT INTO t (n, a) SELECT n, {value} FROM numbers; ANALYZE TABLE t;
            CREATE VIEW v AS SELECT * FROM t"""
    )
    each_world.map(f'<collection table="{"v" if "view" in kind else "t"}" {attributes}/>')
    before = rows_read(each_world)
    mapping = read_mapping(each_world.path)
    with open_source(mapping, SourceSettings.from_url(each_world.source.url)) as source:
        lay_out(mapping, source)
    between = rows_read(each_world)
    outcome = each_world.run("--no-verify", "--chunk-rows", 100)
    assert outcome.collection["documents"] == 4000 and outcome.collection["chunks"] >= 30
    assert rows_read(each_world) - between - 2 * (between - before) < 12 * 4000


def test_work_starts_before_the_whole_table_is_planned(world):
    world.numbers(20_000)
    world.map('<collection name="t" table="numbers"/>')
    world.cli("throttle", "--max-rows-per-second", 1)
    before = rows_read(world)
    assert world.run("--for", "4s", "--chunk-rows", 100, status=3).collection["documents"] == 100
    assert rows_read(world) - before < 10_000


def test_a_table_without_an_index_is_scanned_exactly(each_world, light, monkeypatch):
    monkeypatch.setattr(scan, "BLOCK_BYTES", 9000)
    monkeypatch.setattr(scan, "CHUNKS_A_SCAN", 4)
    each_world.numbers(600)
    each_world.sql(
        """CREATE TABLE t (word VARCHAR(9), n INT, body BLOB);
           INSERT INTO t SELECT ELT(1 + n % 5, 'a', 'A', 'a ', '中', NULL), n DIV 20,
               IF(n BETWEEN 100 AND 119, REPEAT('x', 9000), NULL) FROM numbers"""
    )
    each_world.map('<collection table="t" where="n &lt;&gt; 7"/>')
    assert each_world.cli("check", "--data", "--json").accounts["t"]["migrated"] == 580
    each_world.assert_matches_oracle(each_world.run("--chunk-rows", 50))
    each_world.sql("DELETE FROM t WHERE n = 3; INSERT INTO t SELECT '龘', n, '' FROM numbers WHERE n BETWEEN 8 AND 207")
    outcome = each_world.run("--chunk-rows", 50)
    assert outcome.writes == (200, 0, 20)
    each_world.assert_matches_oracle(outcome)
    each_world.cli("verify")


@pytest.mark.parametrize("columns", ["level CHAR(4), message TEXT", "message JSON"])
def test_rows_that_differ_only_in_long_columns_are_cut(each_world, light, columns):
    each_world.numbers(1200)
    each_world.sql(f"CREATE TABLE t ({columns}); INSERT INTO t (message) SELECT CONCAT(n DIV 2) FROM numbers")
    each_world.map('<collection table="t"/>')
    each_world.assert_matches_oracle(each_world.run("--chunk-rows", 300))
    assert max(chunk_sizes(each_world, "t")) <= 302
    assert each_world.run().writes == (0, 0, 0)


@pytest.mark.parametrize("id_rule", ["", 'id="b"'])
def test_values_that_differ_only_after_what_a_sort_sees(world, id_rule):
    world.numbers(100)
    world.sql(
        "CREATE TABLE t (b VARCHAR(12000)); INSERT INTO t SELECT CONCAT(REPEAT('x', 11000), n * 37 % 100) FROM numbers"
    )
    world.map(f'<collection table="t" {id_rule}/>')
    world.run("--chunk-rows", 9)
    world.assert_matches_oracle(world.run("--chunk-rows", 9))
    world.cli("verify")


def test_a_timestamp_in_a_table_without_a_key_leaves_conditions_in_the_zone(world):
    world.sql(
        "CREATE TABLE t (at TIMESTAMP NULL, n INT); INSERT INTO t VALUES ('2023-11-05 05:00', 1), "
        "('2023-11-05 07:00', 2)"
    )
    world.map("""<collection table="t" where="at >= '2023-11-05 14:00'"/>""", sdb='timezone="+08:00"')
    world.run("--chunk-rows", 1)
    assert world.db.t.distinct("n") == [2]


@pytest.mark.parametrize("most", [20, 40_000])
def test_children_that_come_as_one_value_are_whole_and_in_order(each_world, most):
    """The index has another order than the key, and 40,000 children are more than the server joins."""
    each_world.numbers(200)
    each_world.sql(
        f"""CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (-5), (1), (2), (3), (4000);
        CREATE TABLE c (
          a BIGINT UNSIGNED, b INT(1), p INT, price DECIMAL(9,2), day DATE, PRIMARY KEY (a, b), KEY (p, price));
        INSERT INTO c SELECT 18446744073709551615 - x.n, -y.n, 1, NULLIF(x.n * y.n % 7, 0) / -4, '2020-02-00'
          FROM numbers x, numbers y WHERE x.n * y.n <= {most};
        INSERT INTO c SELECT n % 9, n, ELT(1 + n % 3, -5, 3, 4000), 200 - n, NULL FROM numbers"""
    )
    each_world.map('<collection table="p"><embed table="c" on="p=id" where="b != 7"/></collection>')
    each_world.assert_matches_oracle(each_world.run())
