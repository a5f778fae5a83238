"""Each of `init`'s richer choices, beside the data that must make it choose otherwise."""

from xml.etree import ElementTree

import pytest

from tests.init_output import indexes, init, migrate_unedited, model, nested, sync_by_key
from tests.world import cli


def attributes(world, tag, name):
    found = ElementTree.parse(world.path).iter(tag)
    return {each.get("name"): each.get(name) for each in found if name in each.attrib}


def test_references_resolve_as_they_did(each_world):
    world = each_world
    world.sql("""
        CREATE TABLE product (sku VARCHAR(9) PRIMARY KEY, a INT, b INT);
        CREATE TABLE shop (id INT PRIMARY KEY, a INT, b INT);
        CREATE TABLE depot (code CHAR(2) COLLATE utf8mb4_bin PRIMARY KEY, a INT, b INT);
        CREATE TABLE coupon (code INT UNIQUE, a INT);
        CREATE TABLE payment (
          id INT PRIMARY KEY, sku VARCHAR(9), shop_id VARCHAR(9), depot CHAR(2) COLLATE utf8mb4_bin, coupon INT,
          FOREIGN KEY (sku) REFERENCES product (sku), FOREIGN KEY (depot) REFERENCES depot (code),
          FOREIGN KEY (coupon) REFERENCES coupon (code));
        INSERT INTO product VALUES ('AB-1', 1, 1); INSERT INTO shop VALUES (7, 1, 1);
        INSERT INTO depot VALUES ('x', 1, 1); INSERT INTO coupon VALUES (5, 1);
        INSERT INTO payment VALUES (1, 'ab-1 ', '007', 'x', 5)
    """)
    migrate_unedited(world)
    assert attributes(world, "field", "refers") == {"sku": "product", "shop_ref": "shop"}
    assert world.db.payment.find_one({}, {"_id": 0, "id": 0}) == {
        "sku": "AB-1",
        "shop_id": "007",
        "shop_ref": 7,
        "depot": "x",
        "coupon": 5,
        "coupon_ref": world.db.coupon.find_one()["_id"],
    }
    world.sql("ALTER TABLE payment DROP FOREIGN KEY payment_ibfk_3; DROP TABLE coupon")
    init(world, "--overwrite")
    world.run()
    sync_by_key(world, "INSERT INTO payment VALUES (2, 'Ab-1', '8', NULL, NULL); INSERT INTO shop VALUES (8, 1, 1)")
    assert world.db.payment.find_one(2)["shop_ref"] == 8


def test_references_on_postgres(pg_world):
    pg_world.sql("""
        CREATE EXTENSION citext; CREATE TABLE product (sku citext PRIMARY KEY);
        CREATE TABLE depot (code char(4) PRIMARY KEY); CREATE TABLE shop (code text PRIMARY KEY);
        CREATE TABLE payment (id int PRIMARY KEY, sku citext REFERENCES product, depot char(2) REFERENCES depot,
          shop varchar(9) REFERENCES shop);
        INSERT INTO product VALUES ('AB'); INSERT INTO depot VALUES ('x'); INSERT INTO shop VALUES ('s');
        INSERT INTO payment VALUES (1, 'ab', 'x', 's')
    """)
    migrate_unedited(pg_world)
    assert attributes(pg_world, "field", "refers") == {"sku": "product", "depot": "depot"}
    payment = pg_world.db.payment.find_one()
    assert all(pg_world.db[table].find_one(payment[at]) for table, at in [("product", "sku"), ("depot", "depot")])


def yearly(name, columns, *years):
    return "".join(f"CREATE TABLE {name.format(year)} ({columns.format(year)});" for year in years or (2023, 2024))


def test_yearly_tables_are_parts_of_one_collection(any_world):
    world = any_world
    world.sql(f"""
        {yearly("orders_{}", "id INT PRIMARY KEY, code INT UNIQUE")}
        {yearly("order_lines_{}", "id INT PRIMARY KEY, order_id INT, quantity INT")}
        CREATE VIEW orders_open AS SELECT * FROM orders_2024;
        INSERT INTO orders_2023 VALUES (1, 1); INSERT INTO orders_2024 VALUES (1, 1);
        INSERT INTO order_lines_2023 VALUES (1, 1, 3); INSERT INTO order_lines_2024 VALUES (1, 1, 4)
    """)
    assert migrate_unedited(world) == {"orders": ["order_lines"]}
    assert attributes(world, "collection", "table") == {"orders": "orders_20*"}
    assert indexes(world.path) == {"orders": ["code", "id"]}
    sync_by_key(world, "INSERT INTO order_lines_2023 VALUES (2, 9, 1); INSERT INTO order_lines_2024 VALUES (2, 9, 1)")
    assert [(order["_id"], order["order_lines"][0]["quantity"]) for order in world.db.orders.find().sort("_id")] == [
        ({"_part": "23", "id": 1}, 3),
        ({"_part": "24", "id": 1}, 4),
    ]
    assert world.db.order_lines_orphans.count_documents({}) == 2
    again = cli("run", "--source", f"{world.source.url}/{world.name}", "--target", world.mongo.url, "-o", world.path)
    assert again.status == 0 and "not migrated" not in again.err, again.text


@pytest.mark.slow
def test_sites_of_one_wordpress_beside_the_first(world):
    for site in ("wp_", "wp_2_", "wp_3_"):
        world.sql(f"""
            CREATE TABLE {site}posts (ID INT PRIMARY KEY) SELECT 1 ID;
            CREATE TABLE {site}postmeta (meta_id INT PRIMARY KEY)
              SELECT 1 meta_id, 1 post_id, 'a' meta_key, 1 meta_value
        """)
    assert migrate_unedited(world) == {"wp_posts": ["meta{}"], "wp_posts_parts": ["meta{}"]}
    sync_by_key(world, "".join(f"INSERT INTO wp_{n}_postmeta VALUES (2, 1, '.', 1), (3, 9, 'a', 1);" for n in (2, 3)))
    assert world.db.wp_posts_parts.count_documents({"meta.a.meta_value": 1}) == 2


def test_parts_in_another_schema(pg_world):
    pg_world.sql(f"""
        CREATE SCHEMA shop; {yearly("shop.orders_{}", "id INT PRIMARY KEY")} {yearly("shop.log{}", "line TEXT")}
        {yearly("shop.order_lines_{}", "id INT PRIMARY KEY, order_id INT NOT NULL REFERENCES shop.orders_{}")}
        INSERT INTO shop.orders_2023 VALUES (1); INSERT INTO shop.order_lines_2023 VALUES (1, 1);
        INSERT INTO shop.log2023 VALUES ('a'); INSERT INTO shop.log2024 VALUES ('a')
    """)
    assert migrate_unedited(pg_world, "--idiomatic") == {"shop.orders": ["lines"]}
    pg_world.assert_holds("shop.orders", [{"_id": {"part": "2023", "id": 1}, "lines": [{"id": 1}]}])
    assert pg_world.db["shop.log"].distinct("part") == ["2023", "2024"]


def test_tables_that_are_no_parts(world):
    plain = "id INT PRIMARY KEY, n INT"
    world.sql(f"""
        {yearly("a_{}", plain, 2023, 2024, "2024_old")} {yearly("b{}", plain, 1, 2)}
        {yearly("c_{}", "id INT PRIMARY KEY, n{} INT")} {yearly("d_{}", plain)}
        {yearly("e_{}", "id INT PRIMARY KEY, d INT, FOREIGN KEY (d) REFERENCES d_{} (id)")}
        CREATE TABLE payment (id INT PRIMARY KEY, d INT, FOREIGN KEY (d) REFERENCES d_2023 (id));
        {yearly("invoice_{}", plain)} {yearly("invoice_item_{}", "id INT PRIMARY KEY, invoice_id INT", 2023, 2024)}
        INSERT INTO invoice_2024 VALUES (1, 1); INSERT INTO invoice_item_2024 VALUES (1, 1);
        {yearly("log_{}", "line TEXT")} CREATE TABLE log (line TEXT)
    """)
    init(world)
    patterns = {name: table for name, table in attributes(world, "collection", "table").items() if name != table}
    assert patterns == {"invoice": "invoice_20*", "invoice_item": "invoice_item_*", "log_parts": "log_*"}
    assert attributes(world, "field", "from") == {"part": "_part"}
    assert "a_* would match other tables too" in world.path.read_text()
    init(world, "--overwrite", "--tables", "log_2023,log_2024,d_2023", "--flat")
    assert list(model(world.path)) == ["d_2023", "log_2023", "log_2024"]


def test_shapes_that_the_data_rules_out(world):
    world.numbers(60)
    pairs = "id INT PRIMARY KEY, user_id INT NOT NULL, name VARCHAR(20), value TEXT"
    world.sql(f"""
        CREATE TABLE user (id INT PRIMARY KEY, address_id INT)
          SELECT n id, n % 2 + 1 address_id FROM numbers WHERE n <= 9;
        CREATE TABLE address (id INT PRIMARY KEY, street TEXT, city TEXT) SELECT n id FROM numbers WHERE n <= 2;
        CREATE TABLE user_config ({pairs}) SELECT n id, 1 user_id, CONCAT('mail.', n) name FROM numbers;
        CREATE TABLE user_meta ({pairs}) SELECT n id, 1 user_id, 'seen' name FROM numbers;
        CREATE TABLE user_history (id INT PRIMARY KEY, user_id INT) SELECT n id, 1 user_id FROM numbers;
        CREATE TABLE user_log (id INT PRIMARY KEY, user_id INT) SELECT 1 id, 1 user_id;
        CREATE TABLE salaries (user_id INT, from_date DATE, PRIMARY KEY (user_id, from_date))
          SELECT 1 user_id, '2020-01-01' from_date;
        CREATE TABLE setting (id INT PRIMARY KEY, updated_by INT) SELECT 1 id, 1 updated_by;
        CREATE TABLE tag (id INT PRIMARY KEY, name VARCHAR(9) NOT NULL UNIQUE) SELECT 1 id, 'a' name;
        SET foreign_key_checks = 0;
        CREATE TABLE user_tag (user_id INT, tag_id INT, PRIMARY KEY (user_id, tag_id),
          FOREIGN KEY (tag_id) REFERENCES tag (id)) SELECT 1 user_id, 2 tag_id;
        DROP TABLE numbers
    """)
    init(world)
    assert nested(world.path) == {"user": ["salaries", "user_config", "user_meta", "tag_ids[]"]}
    text = world.path.read_text()
    assert "60 of 60 sampled keys cannot name a field" in text and "59 of 60 sampled rows repeat" in text
    assert "long history" in text and "updated_by to user (id)" in text


def test_idiomatic_keeps_clashing_names_and_numbers(world):
    world.sql("""
        CREATE TABLE t (id INT PRIMARY KEY, user_id INT, userId INT, `user id` INT, is_on TINYINT(1), tri TINYINT(1),
          status TINYINT(1), at DATETIME(6), at_micros INT, KEY (user_id, id));
        CREATE TABLE u (a_b INT, aB INT, c_d INT, PRIMARY KEY (a_b, aB));
        CREATE TABLE v (at DATETIME(6) PRIMARY KEY); CREATE TABLE w (name VARCHAR(9) NOT NULL UNIQUE);
        INSERT INTO t VALUES (1, 1, 2, 3, 1, 2, 1, NULL, 4); INSERT INTO u VALUES (1, 2, 3);
        INSERT INTO v VALUES ('2020-01-01 08:00')
    """)
    migrate_unedited(world, "--idiomatic")
    expected = {"_id": 1, "userId2": 1, "userId": 2, "userId3": 3, "isOn": True, "tri": 2, "status": 1}
    world.assert_holds("t", [expected | {"at": None, "atMicros": 4}])
    world.assert_holds("u", [{"_id": {"a_b": 1, "aB": 2}, "c_d": 3}])
    assert indexes(world.path)["t"] == ["userId2, _id"]
    assert (world.db.v.find_one()["at"].year, indexes(world.path)["w"]) == (2020, ["name~!"])
    source = f"{world.source.url}/{world.name}"
    command = ["run", "--source", source, "--target", world.mongo.url, "-o", world.path]
    assert (cli(*command, "--idiomatic").status, cli(*command).status) == (0, 1)


def test_indexes_that_mongodb_will_take(each_world):
    world = each_world
    shapes = {"near": "POINT(-120 45)", "plane": "POINT(500 1)", "knot": "POLYGON((0 0, 1 1, 1 0, 0 1, 0 0))"}
    world.sql(f"""
        CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(20) UNIQUE, login VARCHAR(20) NOT NULL UNIQUE,
          token VARCHAR(20) UNIQUE, title TEXT, body TEXT, language TEXT, FULLTEXT (title), FULLTEXT (title, body),
          {", ".join(f"{name} GEOMETRY NOT NULL, SPATIAL KEY ({name})" for name in shapes)});
        INSERT INTO t SELECT n, CONCAT(n, '@Example.com'), ELT(n, 'ann', 'a\u200bnn'), NULL, 'Hello', 'world', 'zh',
          {", ".join(f"ST_GeomFromText('{shape}')" for shape in shapes.values())} FROM (SELECT 1 n UNION SELECT 2) s
    """)
    migrate_unedited(world)
    assert indexes(world.path)["t"] == [
        *("email!", "email~!", "login!", "token!"),
        *("login~", "near 2dsphere", "title text, body text"),
    ]
    assert "No index on plane 2dsphere" in world.path.read_text()
    assert world.db.t.count_documents({"$text": {"$search": "world"}}) == 2
    assert world.db.t.find_one({"near": {"$near": {"$geometry": {"type": "Point", "coordinates": [-120, 45]}}}})


@pytest.mark.slow
def test_what_only_mysql_8_indexes(mysql84, tmp_path):
    mysql84.run_script("""
        CREATE DATABASE init_8; USE init_8;
        CREATE TABLE t (id INT PRIMARY KEY, code VARCHAR(9) COLLATE utf8mb4_bin, at POINT NOT NULL SRID 4326,
          SPATIAL KEY (at), UNIQUE ((LOWER(code)))) CHARSET utf8mb4;
        INSERT INTO t VALUES (1, 'a', ST_GeomFromText('POINT(45 -120)', 4326))
    """)
    outcome = cli("init", "--source", f"{mysql84.url}/init_8", "-o", tmp_path / "m.xml")
    mysql84.run_script("DROP DATABASE init_8")
    assert outcome.status == 0, outcome.text
    assert indexes(tmp_path / "m.xml") == {"t": ["code~!", "at 2dsphere"]}


def test_indexes_on_postgres(pg_world):
    pg_world.sql("""
        CREATE EXTENSION citext;
        CREATE TABLE t (id int PRIMARY KEY, "Email" varchar(20), login citext UNIQUE, site text, title text, body text,
          note text, at point, words tsvector GENERATED ALWAYS AS (to_tsvector('english', body)) STORED);
        CREATE UNIQUE INDEX ON t (lower("Email")); CREATE UNIQUE INDEX ON t (site, lower(title));
        CREATE INDEX ON t USING gin (words); CREATE INDEX ON t USING gin (to_tsvector('english', title));
        CREATE INDEX ON t USING gist (at); CREATE INDEX ON t (length(note));
        INSERT INTO t VALUES (1, 'A@b', 'Ann', 'x', 'Hi', 'world'), (2, 'c@d', 'Bo', 'X', 'hi', 'there')
    """)
    migrate_unedited(pg_world)
    assert indexes(pg_world.path)["t"] == ["Email~!", "login!", "login~!", "site, title~", "title text, body text"]
    assert "a point arrives as text" in pg_world.path.read_text()


def test_a_cascading_delete_is_followed_by_key(each_world):
    world = each_world
    owner = "FOREIGN KEY (user_id) REFERENCES user (id) ON DELETE"
    world.sql(f"""
        CREATE TABLE user (id INT PRIMARY KEY, name VARCHAR(9));
        CREATE TABLE user_pref (id INT PRIMARY KEY, user_id INT, k ENUM('a', 'b.c'), v INT, {owner} CASCADE);
        CREATE TABLE user_phone (id INT PRIMARY KEY, user_id INT, {owner} SET NULL);
        CREATE TABLE user_photo (id INT PRIMARY KEY, user_id INT NOT NULL, {owner} CASCADE);
        CREATE TABLE likes (id INT PRIMARY KEY, liked_type VARCHAR(40), liked_id INT);
        INSERT INTO user VALUES (1, 'Ann'), (2, 'Bo'); INSERT INTO user_pref VALUES (1, 1, 'a', 1), (2, 2, 'a', 1);
        INSERT INTO user_phone VALUES (1, 1); INSERT INTO user_photo VALUES (1, 1);
        INSERT INTO likes VALUES (1, 'App\\\\Models\\\\User', 1), (2, 'UserPhoto', 1), (3, 'user', 2), (4, 'USER', 2)
    """)
    assert migrate_unedited(world) == {
        "likes": ["liked"],
        "user": ["user_phone", "user_photo", "pref{}", "pref_other"],
    }
    liked = [like.get("liked", {}).get("name") for like in world.db.likes.find().sort("_id")]
    assert liked == [
        "Ann",
        None,
        "Bo",
        "Bo",
    ]
    assert "rescan" not in world.cli("check").text
    sync_by_key(world, "INSERT INTO user_pref VALUES (3, 1, 'b.c', 1), (4, 2, 'b.c', 1); DELETE FROM user WHERE id = 1")
    assert world.db.user.find_one()["pref_other"] == [{"id": 4, "user_id": 2, "k": "b.c", "v": 1}]
    assert world.db.user_phone_orphans.distinct("_id") == [1]


def test_keys_and_types_of_any_kind_of_text_on_postgres(pg_world):
    pg_world.sql(r"""
        CREATE COLLATION folded (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TYPE setting AS ENUM ('a', 'b.c'); CREATE TYPE model AS ENUM ('App\User', 'it''s');
        CREATE TABLE users (id uuid PRIMARY KEY);
        CREATE TABLE user_prefs (user_id uuid REFERENCES users, key setting, value timestamp);
        CREATE TABLE user_meta (user_id uuid REFERENCES users, key text COLLATE folded, value jsonb);
        CREATE TABLE likes (id int PRIMARY KEY, "likedType" model, "likedId" uuid);
        INSERT INTO users VALUES (md5('1')::uuid); INSERT INTO likes SELECT 1, 'App\User', id FROM users;
        INSERT INTO user_prefs SELECT id, 'a', '2020-01-01 00:00:00.000001' FROM users;
        INSERT INTO user_meta SELECT id, 'a', '[1]' FROM users
    """)
    assert migrate_unedited(pg_world) == {"likes": ["liked"], "users": ["meta{}", "prefs{}"]}
    user = pg_world.db.users.find_one()
    assert (user["meta"], user["prefs"]["a"]["value_micros"]) == ({"a": [1]}, 1)
    assert pg_world.db.likes.find_one()["liked"] == {"id": user["_id"]}
