"""A merged table without a match is a row of NULLs, to which its rules apply."""

from decimal import Decimal

from bson import Decimal128, Int64

TABLES = """
CREATE TABLE customer (id INT PRIMARY KEY);
CREATE TABLE profile (customer_id INT PRIMARY KEY, total DECIMAL(6,2), visits INT, tier_id INT);
CREATE TABLE tier (tier_key INT PRIMARY KEY, tier VARCHAR(9));
INSERT INTO customer VALUES (1), (2), (3); INSERT INTO tier VALUES (7, 'gold');
INSERT INTO profile VALUES (1, 5.50, 2, 7), (3, NULL, NULL, NULL);
"""
DEFAULT = '<field name="total"><check required="true" else="default" default="0"/></field>'


def merged(inner, attributes='max-rejects="100%"'):
    return (
        f'<collection table="customer" {attributes}><embed table="profile" on="customer_id=id" as="merge">'
        f'<omit column="customer_id"/><omit column="tier_id"/>{inner}</embed></collection>'
    )


def tier(otherwise):
    return (
        '<embed table="tier" on="tier_key=tier_id" as="merge"><omit column="tier_key"/>'
        f'<field name="tier"><check required="true" {otherwise}/></field></embed>'
    )


def test_defaults_and_added_fields_are_those_of_a_row_of_nulls(any_world):
    any_world.sql(TABLES)
    added = '<field name="next" calc="COALESCE(visits, 0) + 1"/><field name="label" merge="#{visits}"/>'
    any_world.map(merged(DEFAULT + added + tier('else="default" default="none"')), etl='nulls="omit"')
    outcome = any_world.run("--chunk-rows", 1)
    blank = {"total": Decimal128(Decimal("0.00")), "next": Int64(1), "label": "#", "tier": "none"}
    full = {"total": Decimal128("5.50"), "visits": 2, "next": Int64(3), "label": "#2", "tier": "gold"}
    expected = [{"_id": key, "id": key, **fields} for key, fields in ((1, full), (2, blank), (3, blank))]
    any_world.assert_holds("customer", expected)
    any_world.assert_matches_oracle(outcome)
    assert outcome.accounts["customer"]["replaced"] == {
        'tier: required="true", given the default, without a row of "tier"': 1,
        'total: required="true", given the default, without a row of "profile"': 1,
    }
    assert sorted(row["field"] for row in any_world.kept("replaced") if row["key"] == {"id": 2}) == ["tier", "total"]
    assert any_world.run("--chunk-rows", 100).writes == (0, 0, 0)
    assert 'without a row of "profile"' in any_world.cli("check", "--data").text


def test_a_required_field_sets_the_parent_aside(world):
    world.sql(TABLES)
    world.map(merged(tier("")))
    outcome = world.run()
    world.assert_matches_oracle(outcome)
    assert world.db.customer.distinct("_id") == [1]
    assert outcome.accounts["customer"]["reasons"] == {'tier fails required="true", without a row of "tier"': 2}


def test_else_fail_stops_a_run_and_a_dry_run_says_so(world):
    world.sql(TABLES + "DELETE FROM profile WHERE customer_id = 3; DELETE FROM customer WHERE id = 3")
    world.map(merged('<field name="total"><check required="true" else="fail"/></field>'))
    said = 'the row {"id": 2} has a "total" that fails required="true", without a row of "profile"'
    assert said in world.cli("check", "--data", status=1).text
    assert said in world.cli("run", status=1).text
    assert not world.stored("customer")
    world.sql("DELETE FROM customer WHERE id = 2")
    assert world.run().collection["documents"] == 1


def test_a_default_goes_through_the_tables_function(world):
    world.sql(TABLES)
    (world.folder / "spending.py").write_text(
        "def rename(frame):\n    return frame[['total']].rename(columns={'total': 'spent'})\n"
    )
    world.map(merged(DEFAULT + '<python call="spending:rename"/>'))
    world.run("--chunk-rows", 1)
    spent = {document["_id"]: document["spent"].to_decimal() for document in world.db.customer.find()}
    assert spent == {1: Decimal("5.50"), 2: 0, 3: 0}


def test_an_omitted_object_stays_out_when_no_row_of_the_chunk_has_a_match(world):
    world.sql(
        """CREATE TABLE t (id INT PRIMARY KEY, a INT); CREATE TABLE a (id INT PRIMARY KEY, b INT);
           CREATE TABLE b (id INT PRIMARY KEY); INSERT INTO t VALUES (1, NULL)"""
    )
    inner = '<omit column="id"/><embed name="inner" table="b" on="id=b"/>'
    world.map(
        f'<collection table="t"><embed table="a" on="id=a" as="merge">{inner}</embed></collection>', etl='nulls="omit"'
    )
    world.run()
    world.assert_holds("t", [{"_id": 1, "id": 1}])
