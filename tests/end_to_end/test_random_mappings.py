"""Random schemas, mappings, rules and chunk sizes, against the oracle."""

from hypothesis import given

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
