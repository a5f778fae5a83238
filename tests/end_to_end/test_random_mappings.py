"""Seeded random schemas, mappings, rules and chunk sizes, against the oracle."""

import random

import pytest

from tests.random_world import LOOSE, RandomTable


@pytest.mark.parametrize("seed", range(25))
def test_documents_and_account_equal_the_oracles(any_world, seed):
    rng = random.Random(seed)
    root = RandomTable(rng, "t", depth=0, postgres=any_world.dialect == "postgresql")
    any_world.sql(LOOSE * bool(root.types) + root.create() + root.fill())
    any_world.map(root.xml(), sdb='timezone="America/New_York"', etl=rng.choice(["", 'nulls="omit"']))
    for _ in range(2):
        any_world.assert_matches_oracle(any_world.run("--chunk-rows", rng.choice([2, 5, 1000])))
        any_world.sql(root.churn())
