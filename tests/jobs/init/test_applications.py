"""`init` on whole applications: the documents that its mapping gives, and that sync then follows them by key."""

from datetime import datetime
from pathlib import Path

import pytest

from tests.init_output import indexes, migrate_unedited, model, sync_by_key

HERE = Path(__file__).parent


def test_wordpress(each_world):
    world = each_world
    world.numbers(120)
    world.sql((HERE / "wordpress.sql").read_text() + "DROP TABLE numbers")
    assert migrate_unedited(world) == {"wp_posts": ["meta{}"], "wp_users": ["meta{}"]}
    assert indexes(world.path)["wp_posts"][:3] == ["post_author", "post_parent", "post_title text, post_content text"]
    assert "post_author to wp_users (ID)" in world.path.read_text()
    assert world.db.wp_posts.find_one(1)["meta"] == {
        "views": {"meta_id": 1, "meta_value": "1"},
        "colour": [{"meta_id": 2, "meta_value": "2"}, {"meta_id": 121, "meta_value": "again"}],
        "_edit_lock": {"meta_id": 3, "meta_value": "3"},
    }
    assert world.db.wp_postmeta_other.distinct("_id") == [122, 123]
    assert world.db.wp_postmeta_orphans.distinct("_id") == [124]

    sync_by_key(
        world,
        """INSERT INTO wp_posts VALUES (999, 1, NOW(), 'Found', '', 'draft', 0, 0, 'post', 0);
        DELETE FROM wp_posts WHERE ID = 3;
        UPDATE wp_postmeta SET meta_key = 'title' WHERE meta_id = 122;
        INSERT INTO wp_usermeta VALUES (20, 1, '$a', ''), (21, 1, '', ''), (22, 1, 'a\\0', ''), (23, 9, 'a.b', ''),
          (24, 1, '名 $', '')""",
    )
    assert world.db.wp_postmeta_orphans.distinct("_id") == [7, 8, 9]
    assert world.db.wp_usermeta_other.distinct("_id") == [20, 21, 22, 23]
    assert list(world.db.wp_users.find_one(1)["meta"]) == ["nickname", "locale", "名 $"]


RAILS_CHANGES = """
UPDATE tags SET name = 'iron' WHERE id = 2; INSERT INTO products_tags VALUES (2, 3);
UPDATE products SET title = 'Urn' WHERE id = 1; UPDATE comments SET commentable_type = 'Product' WHERE id = 3;
UPDATE addresses SET city = 'Bath' WHERE id = 1; INSERT INTO line_items VALUES (4, NULL, 1, 1), (5, 9, 1, 1);
INSERT INTO user_settings VALUES (2, 'mail.daily', 'no'), (2, 'digest', 'yes'); INSERT INTO roles_users VALUES (1, 7);
INSERT INTO stock_counts VALUES (3, 'A-1', '2021-03-03'); DELETE FROM order_transitions WHERE id = 1
"""


def load_rails(world):
    stamp = "TIMESTAMP" if world.dialect == "postgresql" else "DATETIME(6)"
    world.sql((HERE / "rails.sql").read_text().replace("STAMP", stamp))


@pytest.mark.slow
def test_rails(any_world):
    load_rails(any_world)
    assert migrate_unedited(any_world) == {
        "comments": ["commentable", "commentable"],
        "orders": ["line_items", "order_transitions", "ship_address"],
        "products": ["translations{}", "tags[]"],
        "users": ["role_ids[]", "settings{}"],
    }
    assert any_world.db.users.find_one(1)["created_at_micros"] == 456
    sync_by_key(any_world, RAILS_CHANGES)


def test_rails_made_idiomatic(world):
    load_rails(world)
    migrate_unedited(world, "--idiomatic")
    db = world.db
    assert "addresses" in model(world.path)
    user = db.users.find_one(1, {"createdAt": 0})
    assert user.pop("admin") is True
    assert user == {
        "_id": 1,
        "email": "ann@example.com",
        "name": "Ann",
        "passwordDigest": "hash",
        "roleIds": [1, 2],
        "settings": {"digest": None, "theme": "dark"},
    }
    assert db.users.find_one(1)["createdAt"] == datetime(2020, 1, 1, 0, 0, 0, 123000)
    product = db.products.find_one(1)
    assert (product["tags"], product["translations"]["de"]["title"]) == (["kitchen", "steel"], "Kessel")
    order = db.orders.find_one(1)
    assert [row["toState"] for row in order["transitions"]] == ["paid", "shipped"]
    assert (order["lineItems"][0], order["shipAddress"]["city"]) == ({"id": 1, "productId": 1, "quantity": 1}, "Leeds")
    targets = [comment.get("commentable") for comment in db.comments.find().sort("_id")]
    assert targets == [{"id": 1, "title": "Kettle"}, {"id": 1, "number": "R1"}, None]
    assert [(count["sku"], count["skuRef"]) for count in db.stock_counts.find().sort("_id")] == [
        ("B-2", 2),
        (None, None),
    ]
    assert {"authorId", "commentableType, commentableId"} == set(indexes(world.path)["comments"])

    sync_by_key(world, RAILS_CHANGES)
    assert db.products.find_one(1)["tags"] == ["kitchen", "iron"]
    assert db.comments.find_one(3)["commentable"]["title"] == "Urn"


@pytest.mark.slow
def test_rails_made_idiomatic_on_postgres(pg_world):
    test_rails_made_idiomatic(pg_world)
