"""`check --data` finds what would repeat, in whichever chunks the rows lie."""

import pytest

from airflow_rdb2mongo.engine import row_sets
from airflow_rdb2mongo.engine.progress import Progress
from airflow_rdb2mongo.jobs.check import dry_run


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(dry_run, "rows_per_chunk", lambda *_: 20)
    monkeypatch.setattr(row_sets, "IN_MEMORY", 30)


def problems(world, status=1):
    return [each["message"] for each in world.cli("check", "--data", "--json", status=status).collection["problems"]]


@pytest.fixture
def table(world):
    world.numbers(100)
    world.sql("CREATE TABLE t (id INT PRIMARY KEY, code TEXT) SELECT n AS id, CONCAT('c', n) AS code FROM numbers")
    return world


def test_an_id_that_repeats_in_another_chunk_is_named(table):
    table.map('<collection table="t" id="code"/>')
    assert not problems(table, status=0)
    table.sql("UPDATE t SET code = 'c3' WHERE id = 97")
    [message] = problems(table)
    assert message.startswith('Two rows of "t", {"id": 3} and {"id": 97}, have the _id "c3".')
    table.map('<collection table="t" id="code"><field name="id"><check max="96"/></field></collection>')
    assert not problems(table, status=0)


@pytest.mark.parametrize("attributes", ["", 'chunk-by="day"', 'chunk-by="day" id="objectid"'])
def test_a_declared_key_is_not_taken_on_trust(world, attributes):
    world.numbers(60)
    world.sql(
        """CREATE TABLE a (id INT PRIMARY KEY, day INT, KEY (day)) ENGINE=MyISAM; CREATE TABLE b LIKE a;
           CREATE TABLE t (id INT PRIMARY KEY, day INT, KEY (day)) ENGINE=MRG_MyISAM UNION=(a, b);
           INSERT INTO a SELECT n, n FROM numbers; INSERT INTO b VALUES (21, 99)"""
    )
    world.map(f'<collection table="t" {attributes}/>')
    [message] = problems(world)
    assert '{"id": 21} and {"id": 21}' in message and "does not keep" in message


def test_numbers_that_differ_only_in_scale_are_one_id(pg_world):
    pg_world.sql("CREATE TABLE t (id INT PRIMARY KEY, n NUMERIC); INSERT INTO t VALUES (1, 1.0), (2, 1.00), (3, 1.01)")
    pg_world.map('<collection table="t" id="n"/>')
    [message] = problems(pg_world)
    assert '{"id": 1} and {"id": 2}' in message


def test_values_that_repeat_under_a_unique_index_are_named_by_key(table):
    table.sql("UPDATE t SET code = NULL WHERE id IN (1, 2, 50); UPDATE t SET code = 'C3' WHERE id IN (4, 97)")
    mapping = '<collection table="t">{}<index keys="code" unique="true"/></collection>'
    table.map(mapping.format(""))
    [message] = problems(table)
    assert '{"id": 4} and {"id": 97}, have the same code' in message and "C3" not in message
    table.sql("UPDATE t SET code = 'c97' WHERE id = 97")
    assert not problems(table, status=0)
    table.map(mapping.format('<field name="code" clean="lower"/>'))
    [message] = problems(table)
    assert '{"id": 3} and {"id": 4}' in message


def test_a_row_that_moves_to_a_later_chunk_is_no_repeat(world, monkeypatch):
    world.numbers(60)
    world.sql("CREATE TABLE t (id INT PRIMARY KEY, day INT, KEY (day)) SELECT n AS id, n AS day FROM numbers")
    world.map('<collection table="t" chunk-by="day"/>')
    did = Progress.did

    def then_move(self, chunk):
        did(self, chunk)
        world.sql("UPDATE t SET day = 99 WHERE id = 1")

    monkeypatch.setattr(Progress, "did", then_move)
    assert not problems(world, status=0)


def test_two_parts_with_one_id_or_one_unique_value(any_world):
    any_world.sql(
        """CREATE TABLE sale_1 (id INT PRIMARY KEY, code INT); INSERT INTO sale_1 VALUES (1, 5), (2, 6);
           CREATE TABLE sale_2 (id BIGINT PRIMARY KEY, code INT); INSERT INTO sale_2 VALUES (2, 7), (3, 5)"""
    )
    mapping = '<collection name="sales" table="sale_*" {}</collection>'
    any_world.map(mapping.format(">"))
    said = any_world.cli("check", "--data", status=1).out
    assert 'Two rows of "sale_1" and "sale_2"' in said and 'write id="_part, id"' in said
    any_world.map(mapping.format('id="_part, id"><index keys="code" unique="true"/>'))
    assert "have the same code" in any_world.cli("check", "--data", status=1).out
    any_world.map(mapping.format('id="_part, id">'))
    any_world.cli("check", "--data")
