"""Counting looked-up rows once each, where they do not fit in memory."""

import hashlib
from collections import defaultdict

import pyarrow as pa
import pytest
from hypothesis import given

from airflow_rdb2mongo.engine import row_sets
from airflow_rdb2mongo.errors import TransientError
from tests.properties import choices, examples


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(row_sets, "IN_MEMORY", 40)


@pytest.mark.parametrize("distinct", [1, 5, 30, 2000])
@examples(5)
@given(rng=choices())
def test_the_slices_hold_each_set_once_and_stay_small(little_memory, distinct, rng):
    identities = [hashlib.md5(str(number).encode()).digest() for number in range(distinct)]
    added = [{(key,): rng.choices(identities, k=rng.randrange(30)) for key in rng.sample("abc", 2)} for _ in range(60)]
    expected, found, seen = defaultdict(set), defaultdict(list), set()
    for name, rows in (item for bundle in added for item in bundle.items()):
        expected[name].update(rows)
    bundles = ({name: pa.array(rows, pa.binary(16)) for name, rows in bundle.items()} for bundle in added)
    for part in row_sets.distinct(bundles):
        here = {row for rows in part.values() for row in rows.to_pylist()}
        assert len(here) <= 80 and not here & seen
        seen |= here
        for name, rows in part.items():
            found[name] += rows.to_pylist()
    assert {name: sorted(rows) for name, rows in found.items()} == {n: sorted(rows) for n, rows in expected.items()}


def test_a_temporary_folder_that_cannot_be_written_is_named(little_memory, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(TransientError, match="TMPDIR"):
        row_sets.RowSets().add({("a",): pa.array([bytes([n]) * 16 for n in range(99)], pa.binary(16))})


@pytest.fixture
def visits(little_memory, world):
    world.numbers(400)
    world.sql(
        """CREATE TABLE person (id INT PRIMARY KEY, age INT) SELECT n AS id, n % 9 AS age FROM numbers;
           CREATE TABLE visit (id INT PRIMARY KEY, who INT) SELECT n AS id, 7 * n % 250 AS who FROM numbers"""
    )
    world.map(
        '<collection table="visit" max-rejects="100%"><embed table="person" on="id=who">'
        '<field name="age"><check min="1"/></field></embed></collection>'
    )


def test_status_needs_no_temporary_folder(visits, world, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
        patch.setattr("airflow_rdb2mongo.engine.retries.ATTEMPTS", 1)
        assert "TMPDIR" in world.cli("run", status=1).text
        assert world.cli("status", "--json", status=1).accounts["visit"]["migrated"] == 400
    world.assert_matches_oracle(world.run())


def test_the_account_of_a_large_lookup_table_is_exact(visits, world):
    dry = world.cli("check", "--data", "--json")
    done = world.run("--chunk-rows", 30)
    world.assert_matches_oracle(done)
    assert dry.accounts == done.accounts
    assert [rule["values"] for rule in dry.json["collections"][0]["rules"]] == [len(range(9, 250, 9))]
