"""What `schema` writes: how tight it is, its files, and the manual's example."""

import os
import subprocess
import sys
from pathlib import Path

from bson import Int64

from airflow_rdb2mongo.jobs.schema.command import file_stems
from tests.end_to_end.test_manual import blocks
from tests.jobs.schema.handover import Handover
from tests.world import cli

SHOP = """
CREATE TABLE customer (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL, password TEXT);
CREATE TABLE orders (id BIGINT PRIMARY KEY, customer_id INT, total DECIMAL(8,2) NOT NULL, day DATE NOT NULL);
CREATE TABLE line (order_id BIGINT NOT NULL, n INT NOT NULL, quantity INT NOT NULL, PRIMARY KEY (order_id, n));
CREATE TABLE audit (id INT);
INSERT INTO customer VALUES (1, 'Ann', 'secret');
INSERT INTO orders VALUES (7, 1, 19.80, '2020-01-31'), (8, NULL, 0, '2020-02-01'); INSERT INTO line VALUES (7, 1, 2);
"""
ORDERS = """<collection table="orders">
  <embed table="customer" on="id=customer_id" columns="name"/>
  <embed name="lines" table="line" on="order_id=id"><field name="double" calc="quantity * 2"/></embed>
</collection>"""


def test_a_wrong_type_or_a_missing_field_is_refused(any_world):
    any_world.sql(SHOP)
    any_world.map(ORDERS)
    handover = Handover(any_world).enforced()
    assert any_world.run().writes == (2, 0, 0)
    handover.assert_all_pass()
    good = any_world.db.orders.find_one({"_id": 7})
    line = good["lines"][0]
    for change in (
        *({"total": 19.8}, {"total": None}, {"id": "7"}, {"day": 20200131}, {"customer": {}}, {"customer": "Ann"}),
        *({"lines": None}, {"lines": [line | {"n": Int64(1)}]}, {"lines": [{"n": 1}]}, {"lines": [None]}),
    ):
        assert handover.refuses("orders", good | change), change
    for name in good:
        assert handover.refuses("orders", {key: value for key, value in good.items() if key != name}), name
    assert not handover.refuses("orders", good | {"added": "by the application"})


def test_each_field_has_just_the_types_that_it_can_take(world):
    world.sql(
        """CREATE TABLE t (a INT, b DATETIME(6), big BIGINT UNSIGNED NOT NULL, wide DECIMAL(40,0) NOT NULL, j JSON,
             day DATE NOT NULL, flag TINYINT(1) NOT NULL, words TEXT NOT NULL, maybe INT, PRIMARY KEY (a, b));
           CREATE TABLE extra (a INT PRIMARY KEY, n INT NOT NULL, m INT NOT NULL);
           CREATE TABLE bare (v INT);
           INSERT INTO t VALUES (1, '2020-01-01 00:00:00.000001', 1, 1, 'null', '2020-05-00', 1, '1;x', NULL)"""
    )
    world.map(
        """<collection table="t" names="camel" booleans="true" repeat-keys="false">
             <field name="b"/><field name="day"/><field name="maybe" nulls="omit"/>
             <field name="sure.day" from="day">
               <check required="true" min="0001-01-01" else="default" default="2000-01-01"/>
             </field>
             <field name="words" split=";" type="int" else="null"/>
             <embed table="extra" on="a" as="merge" columns="n, m">
               <field name="m"><check required="true" else="default" default="0"/></field>
             </embed>
             <ref name="bare" table="bare" on="v=a"/>
           </collection>"""
    )
    handover = Handover(world).enforced()
    assert handover.types("t") == {
        "_id.a": "int",
        "_id.b": "string",
        "b": "date string null",
        "bMicros": "int?",
        "big": "decimal long",
        "wide": "decimal string",
        "j": "any",
        "day": "date string null",
        "sure.day": "date",
        "flag": "bool",
        "words": "array null",
        "words[]": "int null",
        "maybe": "int?",
        "n": "int null",
        "m": "int",
        "bare": "array",
        "bare[]": "objectId",
    }
    assert world.run().writes == (1, 0, 0)


def test_a_function_may_change_any_of_its_tables_fields(world):
    world.sql(SHOP)
    (world.folder / "tidy.py").write_text(
        "def tidy(frame):\n    return frame.drop(columns=['day']).assign(total='free', extra=1)"
    )
    world.map(ORDERS.replace("<embed", '<python call="tidy:tidy"/><embed', 1))
    handover = Handover(world).enforced()
    assert world.run().writes == (2, 0, 0)
    types = handover.types("orders")
    assert (types["_id"], types["total"], types["lines[].n"]) == ("long", "any?", "int")


def test_the_table_has_every_column(world):
    world.sql(SHOP + "ALTER TABLE audit RENAME TO `=audit`")
    world.map(ORDERS)
    rows = [(row["table"], row["column"], row["field"], row["note"]) for row in Handover(world).columns]
    assert rows == [
        ("'=audit", "", "", "in no collection"),
        ("customer", "id", "", 'only joins the tables in "orders/customer"'),
        ("customer", "name", "customer.name", ""),
        ("customer", "password", "", 'omitted in "orders/customer"'),
        ("line", "order_id", "lines[].order_id", ""),
        ("line", "n", "lines[].n", ""),
        ("line", "quantity", "lines[].quantity", ""),
        ("line", "quantity", "lines[].double", "used by calc"),
        ("orders", "id", "_id", ""),
        *(("orders", name, name, "") for name in ("id", "customer_id", "total", "day")),
    ]


def test_no_name_leaves_the_folder_or_shares_a_file():
    names = ["orders", "订单", "a.b", "../x", "/etc/x", ".._x", "a\\b", "Users", "users", "nul", "-rf", "😀" * 60]
    names += ["长" * 80, "长" * 80 + "x"]
    stems = file_stems(names)
    assert [name for name in names if stems[name] == name] == ["orders", "订单", "a.b"]
    assert len({stem.lower() for stem in stems.values()}) == len(names)
    for stem in stems.values():
        assert not set(stem) & set("/\\") and stem[0] not in ".-" and len(f"{stem}.validator.json".encode()) <= 255


def test_a_folder_that_cannot_be_written_and_a_wrong_mapping(world):
    world.sql(SHOP)
    world.map('<collection name="up/down" table="line"/>')
    assert Path(Handover(world).paths["up/down"]["schema"]).parent == world.folder / "model"
    said = cli("schema", world.path, "--source", world.source.url, "-o", world.path)
    assert said.status == 1 and "Cannot write" in said.err
    world.map('<collection table="lines"/>')
    assert 'mapping.xml:3: There is no table "lines"' in world.cli("schema", "-o", world.folder / "new", status=2).err
    assert not (world.folder / "new").exists()


def test_the_manual_makes_pydantic_models_that_read_our_documents(world):
    page = "docs/schema.md"
    world.sql(SHOP)
    world.map(blocks(page, "xml")[0])
    script = "".join(line for line in "".join(blocks(page, "sh")).splitlines(True) if not line.startswith("pip "))
    script = script.replace(" shop.xml", f" {world.path} --source {world.source.url}")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(*command):
        done = subprocess.run(command, cwd=world.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run_python(code):
        code = code.replace("mongodb://localhost", world.mongo.url).replace('"shop"', f'"{world.name}"')
        return run(sys.executable, "-c", code)

    run("bash", "-ec", script)
    assert blocks(page, "csv")[0] in (world.folder / "model" / "columns.csv").read_text()
    world.run()
    enforcing, reading = blocks(page, "python")
    run_python(enforcing)
    assert world.db.orders.options()["validator"] == Handover(world).validators["orders"]
    assert run_python(reading) == "Ann 19.80 2\n"
    assert world.run().writes == (0, 0, 0)


def test_parts_share_one_description(any_world):
    any_world.sql(
        """CREATE TABLE sale_1 (id INT PRIMARY KEY, n INT NOT NULL); INSERT INTO sale_1 VALUES (1, 1);
           CREATE TABLE sale_2 (id INT PRIMARY KEY, n BIGINT NOT NULL, later INT NOT NULL);
           INSERT INTO sale_2 VALUES (1, 1, 1)"""
    )
    any_world.map('<collection name="sales" table="sale_*" id="_part, id" repeat-keys="false"/>')
    handover = Handover(any_world).enforced()
    assert handover.types("sales") == {"_id._part": "string", "_id.id": "int", "n": "int long", "later": "int?"}
    assert {(row["table"], row["collection"]) for row in handover.columns} == {("sale_1", "sales"), ("sale_2", "sales")}
    assert list(any_world.cli("preview", "--json").json["collections"]) == ["sales..1", "sales..2"]
    assert [size["documents"] for size in any_world.cli("check", "--data", "--json").json["sizes"]] == [1, 1]
    any_world.run()
    assert len(any_world.stored("sales")) == 2
    handover.assert_all_pass()


def test_a_converted_id_and_a_ref_to_a_key_that_does_not_convert(world):
    world.sql("CREATE TABLE t (k VARCHAR(5) PRIMARY KEY, n INT); INSERT INTO t VALUES ('1', 1), ('x', 1)")
    world.map('<collection table="t" id-type="int" max-rejects="50%"><ref name="all" table="t" on="n"/></collection>')
    handover = Handover(world).enforced()
    world.run()
    assert handover.types("t")["_id"] == "int" and world.db.t.find_one()["all"] == [1, "x"]
