"""The travel site of docs/examples.md. The railway needs a cluster, and is in test_sharding.py."""

import re

from benchmarks.examples import INCLUDE, stored_size


def use_example(world, data, mapping):
    if data:
        world.sql(re.split(r"\nUSE \w+;", (INCLUDE / "data" / f"{data}.sql").read_text())[1])
    text = (INCLUDE / "mappings" / f"{mapping}.xml").read_text()
    world.path.write_text(re.sub(r">\w+(</[st]db>)", rf">{world.name}\1", text))


def test_the_travel_site_has_the_sizes_that_check_predicts_and_the_docs_give(world):
    page = (INCLUDE.parent / "docs" / "examples.md").read_text()
    for data, mapping in (("travel", "travel_embedded"), (None, "travel_ids")):
        world.client.drop_database(world.name)
        use_example(world, data, mapping)
        sizes = world.cli("check", "--json").json["sizes"]
        world.assert_matches_oracle(world.run())
        predicted = [
            total(size[name] for size in sizes)
            for total, name in ((sum, "documents"), (sum, "bytes"), (max, "largest_bytes"))
        ]
        assert tuple(predicted) == stored_size(world.db)
        assert " | ".join(f"{figure:,}" for figure in predicted) in page
