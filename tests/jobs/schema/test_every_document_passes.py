"""Whatever we write passes both schemas. The validator is on the collection, so `run` must accept it too."""

import json

import pytest
from bson import json_util
from hypothesis import given

from airflow_rdb2mongo.report.documents import to_json
from tests.drawn import features
from tests.end_to_end.test_cases import CASES
from tests.jobs.schema.handover import Handover
from tests.properties import choices, example_world, examples
from tests.random_world import RandomTable
from tests.sources.test_postgres_values import TYPES, VALUES, table_of
from tests.world import load_script

QUICK_CASES = ("rules", "geometry", "wide-decimals-and-odd-numbers", "gbk-keys", "id-rules")


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case.name, marks=() if case.name in QUICK_CASES else pytest.mark.slow)
        for case in CASES
        if (case / "expected.json").exists()
    ],
)
def test_the_cases(world, case):
    world.sql((case / "source.sql").read_text())
    world.path.write_text((case / "mapping.xml").read_text().replace("DATABASE", world.name))
    handover = Handover(world).enforced()
    world.run()
    for collection, documents in json_util.loads((case / "expected.json").read_text()).items():
        world.assert_holds(collection, documents)
    handover.assert_all_pass()


def assert_run_passes(world):
    handover = Handover(world)
    assert sum(each["inserted"] for each in world.run().json["collections"])
    handover.assert_all_pass()
    return handover


def test_the_legacy_traps(world, public_data):
    script = (public_data / "legacy" / "legacy.sql").read_bytes()
    load_script(world.source, script.replace(b"legacy", world.name.encode()))
    tables = json.loads((public_data / "legacy" / "legacy.expected.json").read_text())["columns"]
    world.map("".join(f'<collection table="{table}"/>' for table in tables))
    assert_run_passes(world)


def test_every_type_of_postgresql(pg_world):
    pg_world.sql(TYPES + table_of(list(VALUES))[0])
    rules = (
        '<field name="int[]"><replace old="1" new="one"/></field><field name="numeric[]" type="decimal"/>'
        '<field name="text[]" clean="trim empty-to-null"/>'
        '<field name="date[]" type="string" else="null"/><field name="date" split="-"/>'
        '<field name="numeric"><check min="0" else="null"/></field>'
        '<field name="twice" calc="`numeric` * 2" else="null"/>'
    )
    pg_world.map(
        '<collection table="t"/><collection name="sparse" table="t" nulls="omit"/>'
        f'<collection name="ruled" table="t" max-rejects="100%">{rules}</collection>'
    )
    assert_run_passes(pg_world)


def test_text_that_a_unicode_column_should_not_hold(world):
    world.sql("CREATE TABLE t (k VARCHAR(5) PRIMARY KEY, v TEXT); INSERT INTO t VALUES (X'EDA080', X'EDA080')")
    world.map('<collection table="t"><field name="parts" from="v" split=";"/></collection>')
    assert_run_passes(world)
    assert world.db.t.find_one()["parts"] == b"\xed\xa0\x80"


def test_a_postgresql_database_without_an_encoding(pg_world):
    name = f"{pg_world.name}_bytes"
    pg_world.source.run_script(f"CREATE DATABASE {name} ENCODING SQL_ASCII TEMPLATE template0")
    pg_world.source.run_script(r"CREATE TABLE t AS SELECT E'\xe9'::text AS v, ARRAY[E'\xe9'] AS many", name)
    pg_world.map('<collection table="t"/>', database=name)
    assert_run_passes(pg_world)
    assert pg_world.db.t.find_one()["v"] == b"\xe9"


@examples(2)
@given(rng=choices())
def test_random_mappings(any_world, rng):
    with example_world(any_world) as world:
        root = RandomTable(rng, "t", depth=0, postgres=world.dialect == "postgresql")
        root.load_into(world)
        world.map(root.xml(), sdb='timezone="America/New_York"', etl=rng.choice(["", 'nulls="omit"']))
        handover = Handover(world)
        world.run()
        handover.assert_all_pass()


@pytest.mark.parametrize("number", features.numbers(quick=0))
def test_every_feature_is_foretold(any_world, number):
    """By `check` and `preview` too."""
    features.numbered_draw(number, postgres=any_world.dialect == "postgresql").load_into(any_world)
    handover, sizes = Handover(any_world), any_world.cli("check", "--json").json["sizes"]
    dry, previews = any_world.cli("check", "--data", "--json"), any_world.cli("preview", "--json").json["collections"]
    outcome = any_world.run()
    handover.assert_all_pass()
    assert dry.accounts == outcome.accounts
    assert sum(size["bytes"] for size in sizes) == sum(sum(map(len, any_world.stored(name))) for name in handover.paths)
    stored = [to_json(document) for name in handover.paths for document in any_world.stored(name)]
    assert all(each["document"] in stored for own in previews.values() for each in own if each["document"])
