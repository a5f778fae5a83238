"""A row without a parent is listed, unless a collection of its own really holds it."""

import json
import random

import pytest
from hypothesis import given

from tests.properties import choices, example_world, examples
from tests.random_world import RandomTable

SHOP = """
CREATE TABLE orders (id INT PRIMARY KEY); CREATE TABLE product (id INT PRIMARY KEY);
CREATE TABLE line (id INT PRIMARY KEY, order_id INT, product_id INT, open INT); CREATE INDEX l ON line (order_id);
CREATE TABLE note (id INT PRIMARY KEY, line_id INT); CREATE INDEX n ON note (line_id);
INSERT INTO orders VALUES (1); INSERT INTO product VALUES (5);
INSERT INTO line VALUES (1, 1, 5, 1), (2, 9, 5, 1), (3, 9, 5, 0), (4, NULL, 6, 1), (5, NULL, 6, NULL);
INSERT INTO note VALUES (10, 1), (20, 2), (30, 3);
"""
NOTES = '<embed table="note" on="line_id=id"/>'
NO_ORDER = "NOT EXISTS (SELECT 1 FROM orders WHERE orders.id = line.order_id)"


def orders(inner=""):
    lines = f'<embed table="line" on="order_id=id">{inner}</embed>'
    return f'<collection table="orders" max-rejects="100%">{lines}</collection>'


def listed(world):
    rows = map(json.loads, world.cli("rejects").out.splitlines())
    return sorted((row["path"], row["key"]["id"]) for row in rows if row["kind"] == "set aside")


def test_each_orphan_is_judged_by_what_its_own_collection_does_with_it(any_world):
    any_world.sql(SHOP)
    any_world.map(
        orders(NOTES) + '<collection table="line" where="open = 1">'
        '<embed table="product" on="id=product_id" join="inner"/></collection>'
    )
    # Alone, it must still ask the other collection's tables.
    account = any_world.run("--collections", "orders").accounts["orders/line"]
    assert (account["migrated"], account["unreferenced"], account["set_aside"]) == (1, 1, 3)
    lines, notes = [("orders/line", key) for key in (3, 4, 5)], [("orders/line/note", key) for key in (20, 30)]
    assert listed(any_world) == lines + notes


def test_collections_that_hold_every_orphan_between_them_leave_nothing_to_list(world):
    world.sql(SHOP)
    world.map(
        orders(NOTES)
        + f'<collection name="a" table="line" where="{NO_ORDER} AND open = 1">{NOTES}</collection>'
        + f'<collection name="b" table="line" where="{NO_ORDER} AND NOT open &lt;=&gt; 1">{NOTES}</collection>'
    )
    world.assert_matches_oracle(world.run())
    assert listed(world) == []


def test_an_orphan_that_its_collections_function_drops_is_listed(world):
    world.sql(SHOP)
    (world.folder / "even_lines.py").write_text("def keep(frame):\n    return frame[frame['id'].isin([2, 4])]\n")
    world.map(orders() + '<collection table="line"><python call="even_lines:keep"/></collection>')
    world.run()
    assert listed(world) == [("orders/line", 3), ("orders/line", 5)]


def test_the_other_collections_condition_runs_in_its_own_zone(world):
    world.sql(
        "CREATE TABLE orders (id INT PRIMARY KEY); CREATE TABLE line (id INT PRIMARY KEY, order_id INT, at TIMESTAMP);"
        "INSERT INTO line VALUES (1, 9, '2020-01-01 20:00'), (2, 9, '2020-01-02 20:00')"
    )
    world.map(orders() + """<collection table="line" where="DATE(at) = '2020-01-02'"/>""", sdb='timezone="+08:00"')
    world.run()
    assert world.db.line.distinct("_id") == [1]
    assert listed(world) == [("orders/line", 2)]


def test_sync_lists_and_unlists_orphans_as_a_run_would(world):
    world.sql(SHOP)
    world.map(orders(NOTES) + '<collection table="line" where="open = 1"/>')
    # So many chunks that sync leaves the orphan scans for later, and lists by key.
    world.numbers(20_100)
    world.sql("INSERT INTO orders SELECT n + 100 FROM numbers")
    world.run()
    world.sql(
        "UPDATE line SET open = 1 - open WHERE id IN (3, 4); INSERT INTO line VALUES (6, 9, 5, 0), (7, 9, 5, 1);"
        "INSERT INTO note VALUES (21, 2)"
    )
    assert world.sync().collection["outdated"]
    lines, notes = [("orders/line", key) for key in (4, 5, 6)], [("orders/line/note", key) for key in (20, 21, 30)]
    assert listed(world) == lines + notes


@examples(1)
@given(rng=choices())
def test_random_mappings_with_collections_of_embedded_tables(any_world, rng):
    with example_world(any_world) as world:
        root = RandomTable(rng, "t", depth=0, postgres=world.dialect == "postgresql")
        root.load_into(world)
        world.map(root.xml() + root.own_collections(), sdb='timezone="America/New_York"')
        world.assert_matches_oracle(world.run("--chunk-rows", rng.choice([1000, 5])))


@pytest.mark.slow
@pytest.mark.parametrize("seed", (103, 108, 131))
def test_chosen_mappings_with_collections_of_embedded_tables(any_world, seed):
    rng = random.Random(seed)
    root = RandomTable(rng, "t", depth=0, postgres=any_world.dialect == "postgresql")
    root.load_into(any_world)
    any_world.map(root.xml() + root.own_collections(), sdb='timezone="America/New_York"')
    any_world.assert_matches_oracle(any_world.run("--chunk-rows", rng.choice([5, 1000])))
