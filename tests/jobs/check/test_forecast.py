"""The sizes that `check` predicts."""

import pytest

from airflow_rdb2mongo.jobs.check import forecast
from airflow_rdb2mongo.phases import extract
from tests.engine.test_chunking import rows_read

NESTED = """<collection table="post">
              <embed table="reply" on="post=id"><embed table="vote" on="reply=id"/></embed>
            </collection>
            <collection name="late" table="reply" where="id > 4500"/>
            <collection name="by_post" table="reply" group-by="post"><ref table="reply"/></collection>"""


def sizes(world, *flags, status=0):
    return world.cli("check", "--json", *flags, status=status).json["sizes"]


def test_an_estimate_is_near_and_finds_the_busy_parent(any_world, monkeypatch):
    monkeypatch.setattr(forecast, "SMALL_ROWS", 100)
    monkeypatch.setattr(forecast, "ROWS_A_SAMPLE", 10)
    any_world.numbers(6000)
    any_world.sql(
        """CREATE TABLE post (id INT PRIMARY KEY, title TEXT);
           CREATE TABLE reply (id INT PRIMARY KEY, post INT); CREATE INDEX by_post ON reply (post);
           CREATE TABLE vote (id INT PRIMARY KEY, reply INT); CREATE INDEX by_reply ON vote (reply);
           INSERT INTO post SELECT n, CONCAT('post ', n) FROM numbers WHERE n <= 2000;
           INSERT INTO reply SELECT n, 1 + n % 2000 FROM numbers;
           INSERT INTO vote SELECT n, CASE WHEN n BETWEEN 5000 AND 5600 THEN 1776 ELSE n END FROM numbers"""
    )
    any_world.sql("ANALYZE" if any_world.dialect == "postgresql" else "ANALYZE TABLE post, reply, vote")
    any_world.map(NESTED)
    guesses, truths = sizes(any_world), sizes(any_world, "--data")
    monkeypatch.setattr(forecast, "MOST_ROWS", 1600)  # Now the tables are too large to count.
    guesses += sizes(any_world)
    for guess, truth in zip(guesses, truths * 2, strict=True):
        assert (guess["exact"], truth["exact"]) == (False, True)
        for name in ("documents", "bytes", "largest_bytes"):
            assert guess[name] == pytest.approx(truth[name], rel=0.25), (guess, truth)
    assert guesses[0]["largest_id"] == guesses[3]["largest_id"] == truths[0]["largest_id"] == "1777"


def test_rows_that_the_sample_misses_are_weighed(any_world, monkeypatch):
    monkeypatch.setattr(forecast, "SMALL_ROWS", 100)
    monkeypatch.setattr(forecast, "ROWS_A_SAMPLE", 10)
    any_world.numbers(1600)
    any_world.map(
        """<collection table="numbers" where="n BETWEEN 730 AND 769"/>
           <collection name="groups" table="numbers" group-by="n" where="n BETWEEN 730 AND 769"/>"""
    )
    # {_id: 730, n: 730} is 21 bytes.
    assert [(each["documents"], each["bytes"], each["exact"]) for each in sizes(any_world)] == [(40, 840, False)] * 2


def test_data_that_would_fail_a_run_is_an_error(world):
    world.sql("CREATE TABLE t (a INT); INSERT INTO t VALUES (1), (1)")
    world.map('<collection table="t" id="a"/>')
    assert 'error: A run would fail on the data of "t": Two rows' in world.cli("check", status=1).out


def test_a_huge_table_is_not_read_through(world, monkeypatch):
    monkeypatch.setattr(forecast, "MOST_ROWS", 500)
    monkeypatch.setattr(forecast, "ROWS_A_SAMPLE", 10)
    world.numbers(30_000)
    world.sql("CREATE TABLE heap SELECT * FROM numbers; ANALYZE TABLE numbers")
    world.map('<collection table="numbers"/><collection table="heap"/>')
    before = rows_read(world)
    said = world.cli("check").out
    assert rows_read(world) - before < 10_000
    assert "estimate\n" in said and 'heap: no estimate: "heap" is large, and has no index' in said


@pytest.mark.parametrize("fits_in_memory", [True, False])
def test_a_document_over_the_limit_is_named(world, monkeypatch, fits_in_memory):
    if not fits_in_memory:
        monkeypatch.setattr(extract, "MAX_BYTES", 2**20)
    world.numbers(200)
    world.sql(
        """CREATE TABLE file (id INT PRIMARY KEY, n INT, body MEDIUMBLOB, KEY (n));
           INSERT INTO file SELECT n, IF(n > 182, 150, n), REPEAT('x', IF(n > 182, 1 << 20, 1)) FROM numbers"""
    )
    world.map('<collection table="numbers"><embed table="file" on="n"/></collection>')
    said = world.cli("check", status=int(fits_in_memory)).out
    if fits_in_memory:
        assert 'error: A run would fail on the data of "numbers": _id 150: the document would be 18.0 MiB' in said
    else:
        assert 'warning: The document 150 of "numbers" would be about 18.0 MiB' in said
    assert "Use <ref>" in said


@pytest.mark.parametrize("fits_in_memory", [True, False])
def test_a_value_over_the_limit_is_an_error(world, monkeypatch, fits_in_memory):
    if not fits_in_memory:
        monkeypatch.setattr(extract, "MAX_BYTES", 2**20)
    world.sql("CREATE TABLE f (id INT PRIMARY KEY, body LONGBLOB); INSERT INTO f VALUES (1, ''), (2, SPACE(17 << 20))")
    world.map('<collection table="f"/>')
    said = world.cli("check", status=1).out
    assert '"body"' in said and "Omit that column" in said and "<ref>" not in said and "1 error, 0 warnings" in said
    world.map('<collection table="f"><omit column="body"/></collection>')
    assert "no problems found" in world.cli("check").out
