"""`check` on foreign keys that join in SQL and will not in MongoDB."""

import re

import pytest

from airflow_rdb2mongo.jobs.check import references

UUID = "0b0e7f2e-5c1a-4c55-9d55-0a1b2c3d4e5f"
AS_UUID = '<field name="{}" type="uuid"/>'


def said(world, *flags):
    return [text for text in world.cli("check", "--json", *flags).json["warnings"] if "will not join" in text]


def assert_cure_works(world, mapping, warning, joined):
    """`mapping` has a place for the cure in the collection `sale`, whose `item` refers to `item`."""
    world.map(mapping.format(re.search(r'<field name="item" refers="item"/>', warning)[0]))
    assert not said(world)
    world.run()
    lookup = {"$lookup": {"from": "item", "localField": "item", "foreignField": "_id", "as": "found"}}
    assert sum(len(sale["found"]) for sale in world.db.sale.aggregate([lookup])) == joined


@pytest.fixture
def shop(any_world):
    text = "VARCHAR(40)"
    if any_world.dialect == "postgresql":
        any_world.sql("CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
        text += " COLLATE loose"
    any_world.sql(
        f"""CREATE TABLE item (code {text} PRIMARY KEY, part_of {text}, FOREIGN KEY (part_of) REFERENCES item (code));
            CREATE TABLE sale (id INT PRIMARY KEY, item {text}, FOREIGN KEY (item) REFERENCES item (code));
            INSERT INTO item VALUES ('AB', NULL), ('CD', 'AB');
            INSERT INTO sale VALUES (1, 'AB'), (2, 'AB'), (3, 'ab'), (4, 'Cd'), (5, NULL)"""
    )
    return any_world


def test_another_spelling_is_counted_and_can_be_cured(shop, monkeypatch):
    mapping = '<collection table="item"/><collection table="sale">{}</collection>'
    shop.map(mapping.format(""))
    [warning] = said(shop)
    assert '"item" of "sale"' in warning and 'in at least 2 rows it is spelt otherwise than "_id" of "item"' in warning
    with monkeypatch.context() as patch:
        patch.setattr(references, "SAMPLED_ROWS", 1)
        assert not said(shop)
        assert "in 2 rows" in said(shop, "--data")[0]
    for rule, count in (("upper", 0), ("lower", 1)):
        shop.map(mapping.format(f'<field name="item" clean="{rule}"/>'))
        assert len(said(shop)) == count
    assert_cure_works(shop, mapping, warning, 4)


def test_only_references_that_are_stored_count(shop):
    shop.sql("UPDATE item SET part_of = 'ab' WHERE code = 'CD'")
    shop.map(
        """<collection table="item"><embed table="sale"/></collection>
           <collection name="early" table="sale" where="id &lt; 3"/>
           <collection name="bare" table="sale"><omit column="item"/></collection>
           <collection name="all" table="item"><omit column="part_of"/></collection>"""
    )
    [warning] = said(shop)
    assert '"part_of" of "item"' in warning


@pytest.mark.parametrize(
    ("item", "sale", "problem"),
    [
        (">", "", None),
        (">" + AS_UUID.format("code"), "", None),
        (">" + AS_UUID.format("code"), AS_UUID.format("item"), 'it is a UUID, and "_id" of "item" is text'),
        (">" + AS_UUID.format("code") + '<index keys="code"/>', AS_UUID.format("item"), None),
        ('id="objectid">', "", 'it is text, and "_id" of "item" is an ObjectId'),
        ('id="n">', "", None),
        ('repeat-keys="false">', "", None),
        ('id-type="uuid">', "", 'it is text, and "_id" of "item" is a UUID'),
        ('id-type="uuid" repeat-keys="false">', AS_UUID.format("item"), None),
        ('id="n"><omit column="code"/>', "", 'the column that it refers to is not stored in "item"'),
    ],
)
def test_another_type_is_named_and_can_be_cured(world, item, sale, problem):
    world.sql(
        f"""CREATE TABLE item (code CHAR(36) PRIMARY KEY, n INT);
            CREATE TABLE sale (id INT PRIMARY KEY, item CHAR(36), FOREIGN KEY (item) REFERENCES item (code));
            INSERT INTO item VALUES ('{UUID}', 1); INSERT INTO sale VALUES (1, '{UUID}')"""
    )
    mapping = f'<collection table="item" {item}</collection><collection table="sale">{{}}</collection>'
    world.map(mapping.format(sale))
    warnings = said(world)
    assert [problem in warning for warning in warnings] == ([True] if problem else [])
    if problem:
        assert_cure_works(world, mapping, warnings[0], 1)


def test_numbers_join_at_any_width_and_in_a_key_of_several_columns(world):
    world.sql(
        """CREATE TABLE a (x INT, y INT, PRIMARY KEY (x, y));
           CREATE TABLE b (id INT PRIMARY KEY, x INT, y INT, FOREIGN KEY (x, y) REFERENCES a (x, y))"""
    )
    mapping = '<collection table="a"/><collection table="b"><field name="y" type="{}"/></collection>'
    world.map(mapping.format("long"))
    assert not said(world)
    world.map(mapping.format("string"))
    assert 'it is text, and "_id" of "a" is a number' in said(world)[0]
