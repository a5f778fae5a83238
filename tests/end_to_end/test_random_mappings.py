"""Random schemas, mappings, rules and chunk sizes, against the oracle."""

import pytest
from hypothesis import given

from tests.drawn import features
from tests.properties import choices, example_world, examples
from tests.random_world import RandomTable


@examples(6)
@given(rng=choices())
def test_documents_and_account_equal_the_oracles(any_world, rng):
    with example_world(any_world) as world:
        root = RandomTable(rng, "t", depth=0, postgres=world.dialect == "postgresql")
        root.load_into(world)
        world.map(root.xml(), sdb='timezone="America/New_York"', etl=rng.choice(["", 'nulls="omit"']))
        for _ in range(2):
            world.assert_matches_oracle(world.run("--chunk-rows", rng.choice([1000, 5, 2])))
            world.sql(root.churn())


@pytest.mark.parametrize(
    ("any_world", "number"),
    features.variants(["default_source", "mysql84", "postgres"], quick=2),
    indirect=["any_world"],
)
def test_every_feature_equals_the_oracle(any_world, number):
    draw = features.numbered_draw(number, postgres=any_world.dialect == "postgresql")
    draw.load_into(any_world)
    any_world.assert_matches_oracle(any_world.run("--chunk-rows", draw.rng.choice([1000, 5])))
    draw.churn(any_world)
    any_world.assert_matches_oracle(any_world.run())
    draw.assert_indexed(any_world)


@pytest.mark.parametrize(("postgres", "followed"), [(False, False), (True, False), (False, True)])
def test_the_draws_use_every_feature(postgres, followed):
    draws = [features.numbered_draw(number, postgres, followed) for number in range(features.DRAWS)]
    assert features.FEATURES - set().union(*map(features.used_by, draws)) == set()
