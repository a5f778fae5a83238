"""Changes reach the documents through the binlog alone: no collection is rescanned."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_rdb2mongo.jobs.sync import change_feed, entry_cache, rescan, syncer
from tests.variants import slow_except

SHOP = """
CREATE TABLE product (id INT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE orders (id INT UNSIGNED PRIMARY KEY, state VARCHAR(10), code VARCHAR(10));
CREATE TABLE line (id INT PRIMARY KEY, order_id INT UNSIGNED, product_id INT, quantity INT, KEY (product_id),
                   FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE note (id INT PRIMARY KEY, line_id INT, body TEXT,
                   FOREIGN KEY (line_id) REFERENCES line (id) ON DELETE CASCADE);
INSERT INTO product SELECT n, CONCAT('p', n) FROM numbers WHERE n <= 3;
INSERT INTO orders SELECT n, 'open', CONCAT('c', n) FROM numbers WHERE n <= 30;
INSERT INTO line SELECT n, (n + 1) DIV 2, 1 + n % 3, n FROM numbers WHERE n <= 60;
INSERT INTO note SELECT n, n, 'a note' FROM numbers WHERE n <= 20;
"""
ORDERS = """<collection table="orders" where="state != 'draft'" max-rejects="100%">
  <field name="code"><check min-length="2"/></field>
  <embed table="line" on="order_id=id">
    <field name="quantity"><check min="1"/></field>
    <embed table="product" on="id=product_id"><field name="name"><check required="true"/></field></embed>
    <embed table="note" on="line_id=id"/>
  </embed>
  <index keys="code" unique="true"/>
</collection>"""


@pytest.fixture
def shop(each_world):
    each_world.numbers(300)
    each_world.sql(SHOP)
    each_world.map(ORDERS)
    each_world.run("--chunk-rows", 7)
    return each_world


def test_each_kind_of_change_writes_only_its_documents(shop):
    for change, writes in [
        ("UPDATE note SET body = 'deep' WHERE id = 3", (0, 1, 0)),
        ("UPDATE line SET order_id = 29 WHERE id = 1", (0, 2, 0)),
        ("UPDATE orders SET id = 4000000000, code = 'far' WHERE id = 2", (1, 0, 1)),
        ("UPDATE product SET name = 'renamed' WHERE id = 1", (0, 20, 0)),
        ("UPDATE orders SET state = 'draft' WHERE id = 5", (0, 0, 1)),
        ("UPDATE orders SET state = 'open' WHERE id = 5", (1, 0, 0)),
        ("UPDATE orders SET code = 'x' WHERE id = 6; UPDATE line SET quantity = 0 WHERE id = 40", (0, 1, 1)),
        ("UPDATE orders SET code = 'xx' WHERE id = 6; DELETE FROM line WHERE id = 40", (1, 0, 0)),
        ("UPDATE product SET name = NULL WHERE id = 2", (0, 18, 0)),
        ("DELETE FROM product WHERE id = 2", (0, 0, 0)),
        ("DELETE FROM line WHERE order_id = 30", (0, 1, 0)),
        ("DELETE FROM orders WHERE id = 3", (0, 0, 1)),
        ("INSERT INTO line VALUES (99, NULL, 1, 1)", (0, 0, 0)),
        ("BEGIN; DELETE FROM orders; ROLLBACK", (0, 0, 0)),
        (
            "BEGIN; SAVEPOINT a; DELETE FROM note; ROLLBACK TO a; UPDATE orders SET state = 's' WHERE id = 9; COMMIT",
            (0, 1, 0),
        ),
        ("DELETE FROM orders WHERE id = 10; INSERT INTO orders VALUES (77, 'open', 'c10')", (1, 0, 1)),
        ("CREATE TABLE other (a INT); INSERT INTO other VALUES (1); DROP TABLE other; FLUSH LOGS", (0, 0, 0)),
        (
            "XA START 'x'; UPDATE orders SET state = 'xa' WHERE id = 9; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'",
            (0, 1, 0),
        ),
    ]:
        shop.sql(change)
        outcome = shop.sync()
        assert outcome.writes == writes, change
        shop.assert_matches_oracle(outcome)
    assert shop.cli("verify").out.endswith("verified, no differences\n")
    assert shop.run().writes == (0, 0, 0)


def test_a_large_collection_is_changed_without_reading_its_chunks_and_counted_on_request(shop, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    shop.sql("UPDATE orders SET code = 'x' WHERE id = 1; INSERT INTO orders VALUES (50, 'open', 'new')")
    outcome = shop.sync()
    assert (outcome.writes, outcome.collection["documents"], outcome.collection["outdated"]) == ((1, 0, 1), 30, True)
    assert sorted(row["table"] for row in shop.kept()) == ["line", "line", "note", "note", "orders"]
    shop.sql("UPDATE orders SET code = 'xy' WHERE id = 1")
    shop.sync()
    assert shop.kept() == []
    assert "sync --recount" in shop.cli("status").out
    shop.cli("verify")
    shop.assert_matches_oracle(outcome := shop.sync("--recount"))
    assert (outcome.writes, outcome.collection["outdated"]) == ((0, 0, 0), False)
    assert shop.db["_rdb2mongo_patches"].count_documents({}) == 0


def test_rows_that_swap_unique_values_keep_the_index(shop, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    built = next(shop.db.orders.aggregate([{"$indexStats": {}}, {"$match": {"key.code": 1}}]))["accesses"]["since"]
    shop.sql("UPDATE orders SET code = IF(id = 1, 'c20', 'c1') WHERE id IN (1, 20)")
    shop.sync()
    shop.assert_documents_match_oracle()
    assert (
        next(shop.db.orders.aggregate([{"$indexStats": {}}, {"$match": {"key.code": 1}}]))["accesses"]["since"] == built
    )


def test_a_large_transaction_is_applied_in_rounds_and_an_overgrown_chunk_is_cut(shop, monkeypatch):
    for module, name, value in [
        (change_feed, "CHANGES_A_ROUND", 40),
        (entry_cache, "FOLD_AT", 100),
        (syncer, "MAX_ROWS", 20),
    ]:
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr("airflow_rdb2mongo.engine.chunking.MAX_ROWS", 20)
    chunks = shop.cli("status", "--json").collection["chunks"]
    shop.sql(
        "INSERT INTO orders SELECT n + 100, 'open', CONCAT('n', n) FROM numbers; DELETE FROM orders WHERE id = 390"
    )
    shop.assert_matches_oracle(outcome := shop.sync())
    assert outcome.collection["chunks"] > chunks + 5


def test_a_prepared_xa_transaction_holds_the_position_back(shop):
    with shop.source.connect(database=shop.name) as connection, connection.cursor() as cursor:
        for statement in (
            "XA START 'p'",
            "UPDATE orders SET state = 'xa' WHERE id = 9",
            "XA END 'p'",
            "XA PREPARE 'p'",
        ):
            cursor.execute(statement)
        try:
            shop.sql("UPDATE orders SET state = 'later' WHERE id = 20")
            outcome = shop.sync(status=3)
        finally:
            cursor.execute("XA COMMIT 'p'")
    assert "XA transaction is prepared" in outcome.collection["sync"]["behind"]
    assert shop.db.orders.find_one(20)["state"] == "later"
    shop.assert_matches_oracle(shop.sync())


def test_what_others_wrote_is_left_alone_and_the_rest_goes_on(shop, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    shop.db.orders.update_many({"_id": {"$in": [1, 9]}}, {"$set": {"theirs": True}})
    shop.db.orders.insert_one({"_id": 40, "theirs": True})
    shop.sql(
        "UPDATE orders SET state = 'paid' WHERE id IN (1, 20); DELETE FROM orders WHERE id = 9;"
        "INSERT INTO orders VALUES (40, 'open', 'c40')"
    )
    for _ in range(2):
        problems = shop.sync(status=1).collection["problems"]
        assert {problem["key"] for problem in problems} >= {"1"}
        assert sorted(shop.db.orders.distinct("_id", {"theirs": True})) == [1, 9, 40]
    assert shop.db.orders.find_one(20)["state"] == "paid"
    shop.db.orders.delete_one({"_id": 40})
    shop.assert_matches_oracle(shop.sync("--repair", "--recount"))


def test_a_mass_delete_needs_leave(shop):
    shop.sql("INSERT INTO orders SELECT n + 100, 'open', CONCAT('n', n) FROM numbers")
    shop.sync()
    shop.sql("DELETE FROM orders WHERE id > 100")
    assert "--allow-deletes" in shop.cli("sync", status=1).err
    assert shop.db.orders.count_documents({}) == 330
    assert "the last sync failed" in shop.cli("status", status=1).out
    shop.assert_matches_oracle(shop.sync("--allow-deletes"))


KEYS = {
    "TINYINT": ["-128", "0", "127"],
    "MEDIUMINT UNSIGNED": ["0", "8388608", "16777215"],
    "INT(5) ZEROFILL": ["0", "42", "4294967295"],
    "BIGINT UNSIGNED": ["1", "9223372036854775808", "18446744073709551615"],
    "DECIMAL(30,12)": ["-123456789012.000000000001", "0", "0.5"],
    "DECIMAL(4,0)": ["-1", "0", "9999"],
    "DECIMAL(3,3)": ["-0.001", "0", "0.999"],
    "FLOAT": ["-0.1", "1234567", "1e20"],
    "DOUBLE": ["-1e-300", "0.1", "1e20"],
    "BIT(1)": ["0", "1"],
    "BIT(64)": ["0", "258", "18446744073709551615"],
    "YEAR": ["0", "1901", "2155"],
    "DATE": ["'0000-00-00'", "'2020-05-00'", "'9999-12-31'"],
    "DATETIME": ["'0000-00-00'", "'2020-02-31 01:02:03'", "'2021-12-31 23:59:59'"],
    "DATETIME(3)": ["'1000-01-01'", "'2020-01-01 00:00:00.001'", "'2020-01-01 00:00:00.999'"],
    "DATETIME(6)": ["'0000-00-00'", "'2020-01-01 00:00:00.000001'", "'2020-01-01 00:00:00.999999'"],
    "TIMESTAMP(5)": ["'0000-00-00'", "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.99999'"],
    "TIME": ["'-838:59:59'", "'09:00:00'", "'100:00:00'"],
    "TIME(1)": ["'-00:00:01.5'", "'-00:00:00.1'", "'10:00:00.9'"],
    "TIME(6)": ["'-01:00:00.000001'", "'0'", "'838:59:58.999999'"],
    "CHAR(80)": ["''", "'a'", "'Z😀'"],
    "VARCHAR(9) COLLATE utf8mb4_bin": ["'A'", "'a '", "'it''s %'"],
    "VARCHAR(9) CHARACTER SET gbk": ["'啊'", "'张'", "'a'"],
    "CHAR(9) CHARACTER SET latin1": ["'a'", "'É'", "'€'"],
    "CHAR(9) CHARACTER SET utf16": ["'a'", "'B'", "'😀'"],
    "BINARY(4)": ["X'00'", "X'0100'", "X'FF202020'"],
    "VARBINARY(300)": ["X''", "X'00'", "X'FF00'"],
    "ENUM('z','it''s','a,b')": ["'z'", "'it''s'", "'a,b'"],
    "ENUM('3','2','1')": ["'1'", "'2'", "'3'"],
    "SET('z','y','x')": ["''", "'x'", "'z,y'"],
}
MARIADB_KEYS = {
    "UUID": ["REPEAT('0', 32)", "'123e4567e89b12d3a456426655440000'", "'ffffffff000040008000000000000100'"],
    "INET6": ["'::'", "'::ffff:1.2.3.4'", "'1:0:2:3:4:5:6:0'"],
    "INET4": ["'0.0.0.0'", "'9.0.0.0'", "'10.0.0.1'"],
}


@pytest.mark.parametrize("metadata", slow_except(["default", "FULL"], "FULL"))
def test_every_type_of_key(each_world, monkeypatch, metadata):
    """Each is a root's key, a join column, and one of two in a key, behind columns that have to be passed over."""
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    world, kinds = each_world, KEYS | (MARIADB_KEYS if each_world.source.flavour == "mariadb" else {})
    kinds = dict(list(kinds.items())[:: 1 if metadata == "default" else 6])
    before = "j JSON, g POINT, b MEDIUMBLOB, d DECIMAL(20,5), n INT"
    cells = """'{"a": 1}', POINT(1, 2), X'FFFE', 1.5, NULL"""
    for at, (kind, values) in enumerate(kinds.items()):
        world.sql(
            f"CREATE TABLE r{at} ({before}, k {kind} PRIMARY KEY);"
            f"CREATE TABLE c{at} (v INT, k {kind}, PRIMARY KEY (k, v));"
            + "".join(
                f"INSERT INTO r{at} VALUES ({cells}, {each}); INSERT INTO c{at} VALUES (1, {each});" for each in values
            )
        )
    world.map(
        "".join(
            f'<collection table="r{at}"><embed table="c{at}" on="k"/></collection><collection table="c{at}"/>'
            for at in range(len(kinds))
        )
    )
    world.run("--chunk-rows", 1)
    with world.globally(binlog_row_metadata=metadata):
        world.sql("".join(f"UPDATE c{at} SET v = 2;" for at in range(len(kinds))))
        world.sync()
        world.assert_documents_match_oracle()
        world.sql("".join(f"DELETE FROM r{at};" for at in range(len(kinds))))
    world.sync()
    world.assert_documents_match_oracle()


@pytest.mark.parametrize("index", ["KEY (at)", "KEY (at), UNIQUE (id)", "KEY (v)"])
def test_an_id_without_an_index_and_rows_that_move_between_chunks(each_world, monkeypatch, index):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    world = each_world
    world.numbers(40)
    world.sql(
        f"CREATE TABLE t (id VARCHAR(32) NOT NULL, at DATETIME, v INT, {index}); INSERT INTO t "
        "SELECT MD5(n), IF(n = 7, NULL, TIMESTAMP '2024-01-01 00:00:00' + INTERVAL n DIV 4 DAY), n FROM numbers"
    )
    world.map(f"""<collection table="t" id="id" {'chunk-by="at"' * ("(at)" in index)}/>""")
    world.run("--chunk-rows", 6)
    for change, writes in [
        ("UPDATE t SET at = '2030-01-01' WHERE v < 9", (0, 8, 0)),
        ("UPDATE t SET at = NULL WHERE v = 3; UPDATE t SET at = '2024-01-06' WHERE v IN (3, 4)", (0, 2, 0)),
        ("UPDATE t SET id = UPPER(id) WHERE v IN (3, 20); DELETE FROM t WHERE v IN (4, 30)", (2, 0, 4)),
    ]:
        world.sql(change)
        assert world.sync().writes == writes
        world.assert_documents_match_oracle()
    world.cli("verify")
    assert world.run().writes == (0, 0, 0)


def test_groups_other_collations_and_minimal_images(each_world, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    world = each_world
    world.sql(
        """CREATE TABLE person (name VARCHAR(9) CHARACTER SET latin1 PRIMARY KEY, age INT);
           CREATE TABLE ticket (id INT PRIMARY KEY, who VARCHAR(9), seat INT, extra JSON, KEY (who));
           INSERT INTO person VALUES ('ann', 1), ('bé', 2);
           INSERT INTO ticket VALUES (1, 'ann', 1, '{"a": "b"}'), (2, 'BE', 2, NULL), (3, 'be', 3, NULL)"""
    )
    world.map(
        """<collection table="person" max-rejects="100%"><embed table="ticket" on="who=name"/></collection>
           <collection name="who" table="ticket" group-by="who"><ref table="ticket"/></collection>"""
    )
    world.run("--chunk-rows", 1)
    partial = "binlog_row_value_options = 'PARTIAL_JSON', " * (world.source.flavour == "mysql")
    for change in [
        "INSERT INTO ticket VALUES (4, 'ANN', 4, NULL), (5, '😀', 5, NULL)",
        "DELETE FROM ticket WHERE id = 2",
    ]:
        world.sql(change)
        world.sync()
        world.assert_documents_match_oracle()
    world.sql(
        f"SET {partial}binlog_row_image = MINIMAL; UPDATE ticket SET seat = 9, extra = JSON_SET(extra, '$.a', 'c');"
        "INSERT INTO ticket (id, who) VALUES (6, 'bé'); DELETE FROM person WHERE age = 2"
    )
    person, _ = world.sync(compared="binlog_row_image=FULL").json["collections"]
    assert person["sync"]["compared"] is None  # A ticket's key finds its person, but a group has no other key.
    world.assert_documents_match_oracle()


def test_the_position_waits_for_a_commit_that_is_logged_but_cannot_be_read_yet(shop, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    if shop.source.flavour != "mysql":
        pytest.skip("MariaDB gives the position of a snapshot")
    with shop.globally(sync_binlog=1, binlog_group_commit_sync_delay=1_000_000), ThreadPoolExecutor(1) as pool:
        writing = pool.submit(shop.sql, "".join(f"UPDATE orders SET state = 'held' WHERE id = {n};" for n in (1, 2, 3)))
        while not writing.done():
            shop.sync()
        writing.result()
    shop.sync()
    shop.assert_documents_match_oracle()


def test_a_key_with_no_unicode_form(world, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    world.sql("CREATE TABLE t (k VARCHAR(5) CHARACTER SET gbk PRIMARY KEY); INSERT INTO t VALUES (X'A140'), ('?')")
    world.map('<collection table="t"/>')
    world.run()
    world.sql("UPDATE t SET k = X'A141' WHERE HEX(k) = 'A140'")
    assert world.sync().writes == (1, 0, 1)
    assert world.db.t.distinct("_id") == ["?", b"\xa1A"]
