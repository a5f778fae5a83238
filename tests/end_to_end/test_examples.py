"""The blog and the travel site of docs/examples.md. The railway needs a cluster, and is in test_sharding.py."""

import re

import bson
import pytest

from airflow_rdb2mongo.demo.airflow import airflow_home
from benchmarks.examples import INCLUDE, stored_size
from tests.dags import dags_test
from tests.shown_documents import shown_document

PAGE = (INCLUDE.parent / "docs" / "examples.md").read_text()


def use_example(world, data, mapping):
    if data:
        world.sql(re.split(r"\nUSE \w+;", (INCLUDE / "data" / f"{data}.sql").read_text())[1])
    text = (INCLUDE / "mappings" / f"{mapping}.xml").read_text()
    world.path.write_text(re.sub(r">\w+(</[st]db>)", rf">{world.name}\1", text))


def assert_holds_the_post_that_is_shown(world):
    assert bson.encode(shown_document(re.search(r"```js\n(.*?)```", PAGE, re.DOTALL)[1])) in world.stored("posts")


def test_the_blog_gives_the_post_that_is_shown_and_is_followed_by_key(each_world):
    world = each_world
    use_example(world, "blog", "blog")
    assert len(world.path.read_text().splitlines()) < 25
    world.assert_matches_oracle(world.run())
    assert_holds_the_post_that_is_shown(world)

    world.sql("UPDATE comment SET is_approved = 1 WHERE id = 72")
    assert [each["updated"] for each in world.sync().json["collections"]] == [1, 1, 0]
    assert world.db.posts.find_one({"_id": 2})["commentCount"] == 22


@pytest.mark.slow
def test_the_blog_as_a_dag(world):
    with airflow_home(world.source, world.mongo) as airflow:
        world.path = airflow.mappings / "blog.xml"
        use_example(world, "blog", "blog")
        status, log = dags_test(airflow, "rdb2mongo_blog")
        assert status == 0, log
        assert_holds_the_post_that_is_shown(world)
        world.assert_matches_oracle()


def test_the_travel_site_has_the_sizes_that_check_predicts_and_the_docs_give(world):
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
        assert " | ".join(f"{figure:,}" for figure in predicted) in PAGE
