"""The shipped shop example: the dry run, the run, and the list of what was set aside."""

import csv
import io
import json

import pytest

from tests.world import ROOT, cli

INCLUDE = ROOT / "include"


@pytest.fixture
def shop(each_world):
    script = (INCLUDE / "data" / "shop.sql").read_text().partition("USE shop;")[2]
    each_world.sql(script)
    each_world.path.write_text(
        (INCLUDE / "mappings" / "shop.xml").read_text().replace(">shop<", f">{each_world.name}<")
    )
    return each_world


def listed(world, *flags):
    return [json.loads(line) for line in world.cli("rejects", *flags).out.splitlines()]


def test_the_dry_run_predicts_the_run_and_mended_rows_move_in(shop):
    dry = shop.cli("check", "--data", "--json")
    assert shop.db.list_collection_names() == []
    rules = {(rule["field"], rule["rule"]): rule for rule in dry.collection["rules"]}
    born = rules["born", 'type="date", made null']
    assert (born["values"], born["examples"][0]) == (2, {"key": '{"id": 7}', "value": '"30/02/1990"'})
    assert rules["details", 'type="json", made null']["values"] == 1

    run = shop.run("--chunk-rows", 300)
    assert run.accounts == dry.accounts and run.json["headline"] == "done, 54 rows not migrated, verified"
    customer = shop.db.customers.find_one({"_id": 2})
    assert (customer["name"], customer["contact"]["phone"], customer["tags"]) == (
        "Chen Okafor",
        "02079460002",
        ["vip", "newsletter"],
    )
    rows = listed(shop)
    replaced = sum(count for account in run.accounts.values() for count in account["replaced"].values())
    assert [sum(row["kind"] == kind for row in rows) for kind in ("set aside", "replaced")] == [54, replaced]
    assert "password" not in json.dumps(rows) and len(listed(shop, "--corrected")) > len(rows)
    assert shop.cli("rejects", "--json").json["rows"] == rows

    shop.sql("UPDATE customer SET age = '30' WHERE id = 300")
    shop.path.write_text(
        shop.path.read_text().replace('min="0" max="130" else="reject"', 'min="0" max="130" else="clamp"')
    )
    assert shop.run().writes == (3, 0, 0)
    assert sorted(row["original"] for row in listed(shop) if row.get("field") == "age") == ["-1", "250"]
    assert not [row for row in listed(shop) if (row["kind"], row["path"]) == ("set aside", "customers")]


def test_the_dry_run_says_when_a_run_would_fail(world):
    world.numbers(30)
    world.map(
        """<collection name="a" table="numbers"><field name="n"><check max="5"/></field></collection>
           <collection name="b" table="numbers"><field name="n"><check max="28" else="fail"/></field></collection>"""
    )
    said = world.cli("check", "--data", status=1).out
    assert "Too many rows" in said and 'max="28": 2 values failed' in said and "a run would fail" in said


def test_preview_shows_rows_with_their_outcomes(world):
    world.sql(
        """CREATE TABLE p (id INT PRIMARY KEY, pin INT); CREATE TABLE c (id INT PRIMARY KEY, p INT);
           INSERT INTO p VALUES (1, 4711), (2, 4711); INSERT INTO c VALUES (1, 1), (2, 2), (3, 2)"""
    )
    world.map(
        """<collection table="p"><omit column="pin"/><field name="id"><check min="2"/></field>
             <ref table="c" on="p=id" limit="1"/>
           </collection>"""
    )
    rejected, migrated = world.cli("preview", "--json").json["collections"]["p"]
    assert (rejected["document"], rejected["source"]["p"]) == (
        None,
        [{"row": {"id": 1}, "outcome": 'set aside: id fails min="2"'}],
    )
    assert [row["outcome"] for row in migrated["source"]["p/c"]] == ["migrated", "left out"]
    assert migrated["document"] == {"_id": 2, "id": 2, "c": [2]}
    assert "4711" not in world.cli("preview").out


def test_csv_holds_no_formula(world):
    world.sql("CREATE TABLE t (id INT PRIMARY KEY, `=v` VARCHAR(20)); INSERT INTO t VALUES (1, '=1+1;=2+2'), (2, '-5')")
    world.map('<collection name="@t" table="t"><field name="=v"><check in="ok" else="null"/></field></collection>')
    world.run()
    text = world.cli("rejects", "--csv").out
    assert text.startswith("\ufeff")
    for delimiter in ",;":
        assert not [
            cell
            for row in csv.reader(io.StringIO(text), delimiter=delimiter)
            for cell in row
            if cell.startswith(tuple("=+-@"))
        ]
    assert sorted(json.loads(row["original"])["=v"] for row in csv.DictReader(io.StringIO(text))) == ["-5", "=1+1;=2+2"]


def test_a_chunk_that_does_not_balance_fails_the_run(world, monkeypatch):
    monkeypatch.setattr("airflow_rdb2mongo.engine.retries.ATTEMPTS", 2)
    world.numbers(3)
    # It counts the rows that it has seen, so the count and the read disagree.
    world.map('<collection table="numbers" where="(@seen := IFNULL(@seen, 0) + 1) &lt; 4"/>')
    assert "do not balance" in world.run(status=1).err
    assert world.db.numbers.count_documents({}) == 0


def test_a_condition_is_one_statement_and_cannot_write(world):
    world.numbers(3)
    world.sql("CREATE FUNCTION wipe() RETURNS INT DETERMINISTIC BEGIN DELETE FROM victim; RETURN 1; END")
    world.sql("CREATE TABLE victim SELECT 1 AS n")
    for condition in ("TRUE); DELETE FROM victim; SELECT (1", "TRUE; DELETE FROM victim", "wipe() = 1"):
        world.map(f'<collection table="numbers" where="{condition}"/>')
        assert cli(*world.arguments("run")).status in (1, 2)
    world.map('<collection table="victim"/>')
    assert world.run().writes == (1, 0, 0)
