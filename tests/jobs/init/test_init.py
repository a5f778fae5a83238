"""`init`, and `run` without a mapping: the command, and what must hold whatever the model."""

import os
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from airflow_rdb2mongo.columns.schema import Kind
from airflow_rdb2mongo.demo.mysql import mysql_server
from airflow_rdb2mongo.sources.mysql import dictionary
from tests.init_output import assert_every_row_lands, indexes, init, model
from tests.world import cli

SHOP = """
CREATE TABLE customer (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, joined DATETIME);
CREATE TABLE orders (id INT PRIMARY KEY, customer_id INT NOT NULL REFERENCES customer (id));
CREATE TABLE order_line (id INT PRIMARY KEY, order_id INT, quantity INT, KEY (order_id));
CREATE VIEW big_lines AS SELECT * FROM order_line WHERE quantity > 1;
INSERT INTO customer VALUES (1, NULL, '2020-01-01 08:00:00'), (2, NULL, NULL), (3, 'a@b', NULL);
INSERT INTO orders VALUES (1, 1), (2, 1);
INSERT INTO order_line VALUES (1, 1, 1), (2, 1, 2), (3, 2, 3);
"""


def test_run_without_a_mapping_keeps_to_its_first_model(world, monkeypatch):
    monkeypatch.chdir(world.folder)
    world.sql(SHOP)
    world.path = world.folder / f"{world.name}.xml"
    command = ["run", "--source", f"{world.source.url}/{world.name}", "--target", world.mongo.url, "--json"]
    first = cli(*command)
    assert (first.status, first.json["mapping"]) == (0, world.path.name), first.text
    assert "only by --tables: big_lines" in first.err
    written = world.path.read_text()
    assert world.source.password not in written and "127.0.0.1" not in written
    assert model(world.path) == {"customer": [], "orders": ["order_line"]}
    assert world.db.customer.find_one(1)["joined"].hour == 0  # The server is 8 hours east.

    # A new mapping would no longer embed the lines. With the old one, those without a parent still have a home.
    world.sql("INSERT INTO order_line VALUES (4, NULL, 1), (5, 99, 1); CREATE TABLE added (id INT)")
    second = cli(*command)
    assert second.status == 0 and "not migrated: added" in second.err, second.text
    assert world.path.read_text() == written
    assert world.db.order_line_orphans.distinct("_id") == [4, 5]
    assert_every_row_lands(second)

    refused = cli(*command, "--flat")
    assert refused.status == 1 and "--overwrite" in refused.err and world.path.read_text() == written
    world.path.unlink()
    refused = cli(*command)
    assert refused.status == 1 and '"orders" was migrated with another mapping' in refused.err
    assert not world.path.exists()
    assert cli(*command, "--overwrite").status == 0
    assert "order_line" not in world.db.orders.find_one() and world.db.order_line.count_documents({}) == 5


def test_options_and_refusals(world):
    world.sql(SHOP)
    world.path.write_text("mine")
    assert "--overwrite" in init(world, status=1).err and world.path.read_text() == "mine"
    listed = init(world, "--overwrite", "--flat", "--json").json["collections"]
    assert [each["name"] for each in listed] == ["customer", "order_line", "orders"]
    assert indexes(world.path) == {
        "customer": ["email!", "email~!"],
        "order_line": ["order_id"],
        "orders": ["customer_id"],
    }

    init(world, "--overwrite", "--tables", "ORDERS, big_lines", "--target", "atlas", "--timezone", "Asia/Tokyo")
    assert model(world.path) == {"big_lines": [], "orders": []}
    root = ElementTree.parse(world.path).getroot()
    assert (root.find("sdb").attrib, root.findtext("sdb")) == ({"type": "mysql", "timezone": "Asia/Tokyo"}, world.name)
    assert (root.find("tdb").get("conn"), root.findtext("tdb")) == ("atlas", world.name)
    init(world, "--overwrite", "--target", "mongodb://user:secret@localhost/other")
    assert ">other</tdb>" in world.path.read_text() and "secret" not in world.path.read_text()

    world.path.unlink()
    assert 'Did you mean "orders"' in init(world, "--tables", "order", status=2).err
    assert 'no time zone "Mars"' in init(world, "--timezone", "Mars", status=2).err
    assert "Only PostgreSQL" in init(world, "--schema", "s", status=2).err
    assert "names no database" in cli("init", "--source", world.source.url).err
    user = f"{world.name}@'127.0.0.1'"
    world.sql(f"CREATE USER {user}; GRANT SELECT ON orders TO {user}; GRANT SELECT (id) ON customer TO {user}")
    denied = cli(
        "init", "--source", f"mysql://{world.name}@127.0.0.1:{world.source.port}/{world.name}", "-o", world.path
    )
    world.sql(f"DROP USER {user}")
    assert denied.status == 1 and "GRANT SELECT" in denied.err and "`customer`" in denied.err
    assert not world.path.exists()
    for arguments in (["run"], ["init"], ["run", "m.xml", "--flat"]):
        with pytest.raises(SystemExit, match="2"):
            cli(*arguments)


def test_an_unsupported_column_is_left_out_only_by_the_user(world, monkeypatch):
    read_tables = dictionary.read_tables

    def with_y_unsupported(*arguments):
        """As a VECTOR would be, which these servers do not have."""
        table = read_tables(*arguments)["t"]
        key, year = table.columns
        return {"t": replace(table, columns=(key, replace(year, kind=Kind.UNSUPPORTED)))}

    monkeypatch.setattr(dictionary, "read_tables", with_y_unsupported)
    world.sql("CREATE TABLE t (id INT PRIMARY KEY, y YEAR); INSERT INTO t VALUES (1, 2000)")
    command = ["run", "--source", f"{world.source.url}/{world.name}", "--target", world.mongo.url, "-o", world.path]
    for outcome in (cli(*command), cli(*command)):
        assert outcome.status == 2 and 'Add <omit column="y"/>' in outcome.err
    assert world.db.list_collection_names() == []
    world.path.write_text(world.path.read_text().replace('table="t"/>', 'table="t"><omit column="y"/></collection>'))
    assert cli(*command).status == 0
    assert world.db.t.find_one() == {"_id": 1, "id": 1}


def test_odd_names_cycles_and_indexes(each_world):
    many = [f"c{n}" for n in range(62)]
    each_world.sql("""
        CREATE TABLE `a$--<b>` (
          id INT PRIMARY KEY, `x.y` INT UNIQUE, x_y INT, `_id` INT, at DATETIME(6) UNIQUE, at_micros INT, `p,q` INT,
          day DATE UNIQUE, name VARCHAR(20), s SET('a', 'b') UNIQUE, t SET('a', 'b'), e ENUM('', 'a') UNIQUE,
          UNIQUE (name(3)), KEY (`p,q`), KEY (t, s));
        INSERT INTO `a$--<b>` VALUES
          (1, 1, 1, 1, '2020-01-01 00:00:00.000001', 1, 1, '0000-00-00', 'abc', 'a', 'a,b', ''),
          (2, 2, 2, 2, '2020-01-01 00:00:00.000002', 2, 2, NULL, 'abd', 'a,b', 'a,b', 'invalid');
        CREATE TABLE team (id INT PRIMARY KEY, team_player INT, parent INT REFERENCES team (id));
        CREATE TABLE team_player (id INT PRIMARY KEY, team_id INT NOT NULL, FOREIGN KEY (team_id) REFERENCES team (id));
        CREATE TABLE hen (id INT PRIMARY KEY, egg_id INT NOT NULL UNIQUE);
        CREATE TABLE egg (id INT PRIMARY KEY, hen_id INT NOT NULL UNIQUE, FOREIGN KEY (hen_id) REFERENCES hen (id));
        INSERT INTO team VALUES (1, 7, 1); INSERT INTO team_player VALUES (1, 1);
        INSERT INTO hen VALUES (1, 1); INSERT INTO egg VALUES (1, 1);
        ALTER TABLE hen ADD FOREIGN KEY (egg_id) REFERENCES egg (id);
    """)
    init(each_world)
    assert model(each_world.path) == {"a_--<b>": [], "egg": [], "hen": [], "team": ["team_player_rows"]}
    assert indexes(each_world.path)["a_--<b>"] == ["x_y_2!", "at", "day", "e", "name", "name~", "s"]
    outcome = each_world.run()
    each_world.assert_matches_oracle(outcome)
    assert_every_row_lands(outcome)
    assert list(each_world.db.team.find_one()) == ["_id", "id", "team_player", "parent", "team_player_rows"]

    keys = ", ".join(f"{name} INT, KEY ({name})" for name in many)
    each_world.sql(f"""
        CREATE TABLE wide (id INT PRIMARY KEY, {keys}, z INT UNIQUE);
        CREATE TABLE wide_tag (wide_id INT, hen_id INT, PRIMARY KEY (wide_id, hen_id),
          FOREIGN KEY (wide_id) REFERENCES wide (id), FOREIGN KEY (hen_id) REFERENCES hen (id))
    """)
    init(each_world, "--overwrite")
    built = indexes(each_world.path)["wide"]
    assert len(built) == 62 and built[:2] == ["z!", "hen_ids"]
    assert "No index on c9: MongoDB allows 64" in each_world.path.read_text()


def test_a_server_that_names_its_zone_by_an_abbreviation(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "TZ", "America/Chicago")
    with mysql_server("--default-time-zone=SYSTEM") as server:
        server.run_script("CREATE DATABASE d; CREATE TABLE d.t (at DATETIME)")
        assert cli("init", "--source", f"{server.url}/d", "-o", tmp_path / "d.xml").status == 0
    assert ElementTree.parse(tmp_path / "d.xml").find("sdb").get("timezone") == "America/Chicago"


def test_postgres_schemas_and_types(pg_world):
    pg_world.sql("""
        CREATE SCHEMA shop; CREATE TABLE public.elsewhere (id int); SET search_path = shop;
        CREATE TABLE "Order" (id uuid PRIMARY KEY, tags text[] UNIQUE, extra jsonb UNIQUE, at timestamptz UNIQUE);
        CREATE TABLE "OrderItem" (id serial PRIMARY KEY, "orderId" uuid, note text);
        INSERT INTO "Order" SELECT md5(n::text)::uuid, ARRAY['a', n::text] FROM generate_series(1, 100) n;
        INSERT INTO "OrderItem" ("orderId") SELECT id FROM "Order", generate_series(1, 3);
        INSERT INTO "OrderItem" ("orderId") VALUES (NULL), (md5('gone')::uuid)
    """)
    assert "public.elsewhere" in init(pg_world, "--schema", "shop").err
    sdb = ElementTree.parse(pg_world.path).find("sdb")
    assert sdb.attrib == {"type": "postgresql", "schema": "shop", "timezone": "Asia/Shanghai"}
    assert model(pg_world.path) == {"Order": ["OrderItem"]}
    assert indexes(pg_world.path)["Order"] == ["at", "tags"]
    assert_every_row_lands(pg_world.run())
    assert pg_world.db.OrderItem_orphans.distinct("_id") == [301, 302]
