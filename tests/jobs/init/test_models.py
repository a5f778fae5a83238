"""The models that `init` chooses. The schemas are named as well-known shops' are; the answers are model-labelled."""

import re

import pytest

from airflow_rdb2mongo.jobs.init import profiler
from tests.init_output import assert_every_row_lands, indexes, init, model, nested, orphans

_TYPES = {"": "INT NOT NULL", "t": "VARCHAR(40)", "d": "DATETIME NOT NULL"}


def build(world, schema, declared=False):
    """A line is `table rows columns`. A column is `*` for a key, its name, then `:t` or `:d` for text or a date, or
    `>parent`. References go round their parents' rows."""
    sizes, keys, script = {}, {}, []
    world.numbers(600)
    for name, rows, *columns in map(str.split, schema.strip().splitlines()):
        parts = [re.fullmatch(r"(\*?)(\w+):?([td]?)>?(\w*)", column).groups() for column in columns]
        key = [column for star, column, _, _ in parts if star]
        sizes[name], keys[name] = int(rows), key
        lines, values, step = [f"`{column}` {_TYPES[kind]}" for _, column, kind, _ in parts], [], 1
        for star, column, kind, parent in parts:
            if parent:
                values.append(f"(n - 1) DIV {step} % {sizes[parent]} + 1")
                step *= sizes[parent] if star else 1
                lines += [f"FOREIGN KEY (`{column}`) REFERENCES `{parent}` (`{keys[parent][0]}`)"] * declared
            else:
                values.append("'2020-01-01' + INTERVAL n DAY" if kind == "d" else "n")
        lines += [f"PRIMARY KEY ({', '.join(f'`{column}`' for column in key)})"] * bool(key)
        script += [
            f"CREATE TABLE `{name}` ({', '.join(lines)})",
            f"INSERT INTO `{name}` SELECT {', '.join(values)} FROM numbers WHERE n <= {rows}",
        ]
    world.sql(";".join([*script, "DROP TABLE numbers"]))


SHOPS = {
    "wordpress": (
        """wp_users 10 *ID user_login:t user_pass:t user_registered:d
        wp_usermeta 40 *umeta_id user_id>wp_users meta_key:t meta_value:t
        wp_posts 30 *ID post_author>wp_users post_date:d post_type:t
        wp_postmeta 90 *meta_id post_id>wp_posts meta_key:t meta_value:t
        wp_comments 60 *comment_ID comment_post_ID>wp_posts comment_date:d comment_parent user_id>wp_users
        wp_commentmeta 60 *meta_id comment_id>wp_comments meta_key:t
        wp_terms 8 *term_id name:t slug:t
        wp_term_taxonomy 8 *term_taxonomy_id term_id>wp_terms taxonomy:t
        wp_term_relationships 30 *object_id *term_taxonomy_id>wp_term_taxonomy term_order
        wp_wc_orders 20 *id status:t date_created_gmt:d
        wp_woocommerce_order_items 40 *order_item_id order_item_name:t order_item_type:t order_id>wp_wc_orders
        wp_woocommerce_order_itemmeta 80 *meta_id order_item_id>wp_woocommerce_order_items meta_key:t""",
        {
            "wp_users": ["meta{}"],
            "wp_posts": ["meta{}"],
            "wp_comments": ["wp_commentmeta"],
            "wp_wc_orders": ["wp_woocommerce_order_items", "wp_woocommerce_order_items.wp_woocommerce_order_itemmeta"],
        },
    ),
    "opencart": (
        """oc_language 2 *language_id name:t code:t
        oc_category 5 *category_id sort_order date_added:d
        oc_customer 10 *customer_id language_id>oc_language email:t password:t
        oc_address 15 *address_id customer_id>oc_customer city:t
        oc_customer_ip 30 *customer_ip_id customer_id>oc_customer ip:t date_added:d
        oc_product 20 *product_id model:t quantity
        oc_product_description 40 *product_id>oc_product *language_id>oc_language name:t
        oc_product_to_category 30 *product_id>oc_product *category_id>oc_category
        oc_review 30 *review_id product_id>oc_product customer_id>oc_customer rating
        oc_order 30 *order_id customer_id>oc_customer date_added:d
        oc_order_product 60 *order_product_id order_id>oc_order product_id>oc_product quantity
        oc_order_total 60 *order_total_id order_id>oc_order code:t value
        oc_order_history 60 *order_history_id order_id>oc_order date_added:d""",
        {
            "oc_customer": ["oc_address", "oc_language"],
            "oc_order": ["oc_order_history", "oc_order_product", "oc_order_total"],
            "oc_product": ["oc_product_description", "category_ids[]"],
        },
    ),
    "prestashop": (
        """ps_lang 2 *id_lang name:t iso_code:t
        ps_customer 10 *id_customer email:t passwd:t
        ps_product 20 *id_product price
        ps_product_lang 40 *id_product>ps_product *id_lang>ps_lang name:t
        ps_cart 20 *id_cart id_customer>ps_customer date_add:d date_upd:d
        ps_cart_product 40 *id_cart>ps_cart *id_product>ps_product quantity date_add:d
        ps_orders 20 *id_order id_customer>ps_customer id_cart>ps_cart date_add:d
        ps_order_detail 40 *id_order_detail id_order>ps_orders product_id>ps_product product_quantity
        ps_connections 50 *id_connections id_customer>ps_customer date_add:d""",
        {"ps_cart": ["ps_cart_product"], "ps_orders": ["ps_order_detail"], "ps_product": ["ps_product_lang"]},
    ),
    "spree": (
        """spree_users 10 *id email:t
        spree_products 10 *id name:t
        spree_variants 20 *id product_id>spree_products sku:t
        spree_orders 20 *id user_id>spree_users created_at:d updated_at:d
        spree_line_items 50 *id variant_id>spree_variants order_id>spree_orders quantity created_at:d updated_at:d
        spree_payments 20 *id order_id>spree_orders amount
        spree_items 20 *id name:t
        spree_images 20 *id item_id item_type:t
        spree_state_changes 20 *id user_id>spree_users created_at:d updated_at:d""",
        {"spree_orders": ["spree_line_items"]},
    ),
    "oscar": (
        """auth_group 3 *id name:t
        auth_user 10 *id username:t password:t
        auth_user_groups 10 *id user_id>auth_user group_id>auth_group
        catalogue_product 10 *id title:t
        catalogue_productimage 20 *id product_id>catalogue_product original:t date_created:d
        order_order 20 *id user_id>auth_user date_placed:d
        order_line 40 *id order_id>order_order product_id>catalogue_product quantity
        order_lineprice 40 *id order_id>order_order line_id>order_line price
        order_paymentevent 20 *id order_id>order_order amount""",
        {
            "auth_user": ["auth_user_groups"],
            "catalogue_product": ["catalogue_productimage"],
            "order_order": ["order_line", "order_line.order_lineprice", "order_paymentevent"],
        },
    ),
    "classicmodels": (
        """offices 3 *officeCode city:t phone:t
        employees 9 *employeeNumber lastName:t officeCode>offices
        customers 12 *customerNumber customerName:t salesRepEmployeeNumber>employees
        productlines 3 *productLine textDescription:t image:t
        products 9 *productCode productName:t productLine>productlines
        orders 20 *orderNumber orderDate:d customerNumber>customers
        orderdetails 60 *orderNumber>orders *productCode>products quantityOrdered
        payments 24 *customerNumber>customers *checkNumber paymentDate:d""",
        {"orders": ["orderdetails"]},
    ),
    "others": (
        """xuesheng 10 *id xingming:t
        kecheng 5 *kecheng_id mingcheng:t xuefen
        chengji 30 *xuesheng_id>xuesheng *kecheng_id>kecheng fenshu
        denglu 30 *id xuesheng_id>xuesheng add_time
        category 5 *id name:t slug:t
        post 20 *id title:t
        category_post 20 *category_id>category *post_id>post
        post_likes 20 *post_id>post *xuesheng_id>xuesheng
        order_info 20 *order_id total
        order_goods 40 *rec_id order_id>order_info goods_id
        menu_items 10 *id order_number""",
        {"xuesheng": ["chengji"], "post": ["category_ids[]"], "order_info": ["order_goods"]},
    ),
    "magento": (
        """eav_attribute 4 *attribute_id attribute_code:t backend_type:t
        customer_entity 10 *entity_id email:t
        catalog_product_entity 10 *entity_id sku:t
        catalog_product_entity_datetime 20 *value_id attribute_id>eav_attribute entity_id>catalog_product_entity value:d
        sales_order 20 *entity_id customer_id>customer_entity created_at:d
        sales_order_item 40 *item_id order_id>sales_order product_id>catalog_product_entity qty_ordered
        sales_invoice 20 *entity_id order_id>sales_order created_at:d
        sales_invoice_item 40 *entity_id parent_id>sales_invoice order_item_id>sales_order_item qty""",
        {
            "catalog_product_entity": ["catalog_product_entity_datetime"],
            "sales_invoice": ["sales_invoice_item"],
            "sales_order": ["sales_order_item"],
        },
    ),
}


# Magento declares its keys, and `entity_id` or `parent_id` alone names no table.
@pytest.mark.parametrize(("shop", "declared"), [(s, d) for s in SHOPS for d in (True, False) if d or s != "magento"])
def test_shops(world, shop, declared):
    schema, expected = SHOPS[shop]
    build(world, schema, declared)
    init(world)
    assert nested(world.path) == expected
    text = world.path.read_text()
    assert declared == (not orphans(world.path))
    assert declared or "inferred" in text
    if shop == "wordpress":
        assert indexes(world.path)["wp_comments"] == ["comment_parent", "comment_post_ID", "user_id"]
    if shop == "classicmodels":
        init(world, "--overwrite", "--tables", "products,orderdetails")
        assert nested(world.path) == {}
    if shop == "spree":
        assert indexes(world.path)["spree_images"] == []
        assert indexes(world.path)["spree_orders"] == ["spree_line_items.variant_id", "user_id"]


def test_lines_are_not_given_to_the_next_best_name(world):
    build(world, "orders 20 *id *day:d\npurchase_orders 20 *id\norder_items 40 *id order_id>orders amount")
    init(world)
    assert model(world.path) == {"orders": [], "purchase_orders": [], "order_items": []}
    world.sql("ALTER TABLE orders DROP PRIMARY KEY, ADD PRIMARY KEY (id)")
    init(world, "--overwrite", "--tables", "purchase_orders,order_items")
    assert model(world.path) == {"purchase_orders": [], "order_items": []}


def test_the_data_overrules_the_names(each_world):
    build(
        each_world,
        """orders 100 *id
        tag 4 *id name:t slug:t
        order_item 300 *id order_id>orders amount
        order_item_option 300 *id order_item_id>order_item name:t
        order_tax 100 *id order_id>orders amount
        order_total 600 *id order_id>orders amount
        order_address 100 *id order_id>orders city:t
        order_photo 3 *id order_id>orders
        order_tag 120 order_id>orders tag_id>tag""",
        declared=True,
    )
    each_world.sql("""
        SET foreign_key_checks = 0;
        UPDATE order_item SET order_id = 999 WHERE id = 1; INSERT INTO order_tag VALUES (999, 1);
        UPDATE order_tax SET order_id = 999 WHERE id < 10;
        ALTER TABLE order_address MODIFY order_id INT; UPDATE order_address SET order_id = NULL WHERE id < 10;
        INSERT INTO order_total SELECT id + 600, 1, 0 FROM order_total; UPDATE order_total SET order_id = 1;
        ALTER TABLE order_photo ADD data MEDIUMBLOB; UPDATE order_photo SET data = REPEAT('x', 100000);
        CREATE TABLE order_phone (id INT PRIMARY KEY, order_id INT); INSERT INTO order_phone VALUES (1, 1), (2, 777);
    """)
    init(each_world)
    assert model(each_world.path) == {
        **{name: [] for name in ("order_address", "order_phone", "order_photo", "order_tax", "order_total", "tag")},
        "orders": ["order_item", "order_item.order_item_option", "tag_ids[]"],
    }
    assert orphans(each_world.path) == ["order_item_orphans", "order_tag_orphans"]
    assert indexes(each_world.path)["order_phone"] == []
    outcome = each_world.run()
    each_world.assert_matches_oracle(outcome)
    assert_every_row_lands(outcome)
    assert each_world.db.orders.find_one(1)["tag_ids"] == [1, 1]


def test_large_tables_are_sampled(world, monkeypatch):
    monkeypatch.setattr(profiler, "BUDGET_ROWS", 0)
    world.numbers(300)
    rows = "SELECT a.n * 300 + b.n - 300 AS n FROM numbers a, numbers b"
    world.sql(f"""
        CREATE TABLE orders (id INT PRIMARY KEY) SELECT n AS id FROM ({rows}) r WHERE n <= 30000;
        CREATE TABLE order_item (id INT PRIMARY KEY, order_id INT NOT NULL, KEY (order_id))
          SELECT n AS id, (n + 2) DIV 3 AS order_id FROM ({rows}) r;
        CREATE TABLE order_tax LIKE order_item;
        INSERT INTO order_tax SELECT id, IF(id BETWEEN 50000 AND 53000, 20000, order_id) FROM order_item;
        CREATE TABLE order_total (id INT PRIMARY KEY) SELECT id, order_id FROM order_item;
        CREATE TABLE order_detail (order_id INT, line INT, PRIMARY KEY (order_id, line))
          SELECT IF(id BETWEEN 50000 AND 55000, 20011, order_id) AS order_id, id AS line FROM order_item;
        DROP TABLE numbers; ANALYZE TABLE orders, order_item, order_tax, order_total, order_detail
    """)

    def rows_read():
        with world.source.connect() as connection, connection.cursor() as cursor:
            cursor.execute("SHOW GLOBAL STATUS LIKE 'Handler\\_read\\_%'")
            return sum(int(count) for _, count in cursor.fetchall())

    before = rows_read()
    init(world)
    assert rows_read() - before < 90_000  # One child's rows, of four children's. Temporary tables count too.
    assert model(world.path) == {
        "orders": ["order_item"],
        **{f"order_{name}": [] for name in ("tax", "total", "detail")},
    }


def test_large_tables_are_sampled_on_postgres(pg_world, monkeypatch):
    monkeypatch.setattr(profiler, "BUDGET_ROWS", 0)
    pg_world.sql("""
        CREATE TABLE orders AS SELECT id FROM generate_series(1, 10000) id;
        CREATE TABLE order_item AS SELECT id::text, (id + 2) / 3 AS order_id FROM generate_series(1, 30000) id;
        CREATE TABLE order_tax AS SELECT id, least(id, 10000) AS order_id FROM generate_series(1, 12000) id;
        CREATE TABLE order_detail AS SELECT CASE WHEN id > 10000 THEN 7011 ELSE id END AS order_id, id FROM order_tax;
        ALTER TABLE orders ADD PRIMARY KEY (id); ALTER TABLE order_detail ADD PRIMARY KEY (order_id, id);
        ALTER TABLE order_item ADD PRIMARY KEY (id); CREATE INDEX ON order_item (order_id);
        ALTER TABLE order_tax ADD PRIMARY KEY (id); CREATE INDEX ON order_tax (order_id); ANALYZE
    """)
    init(pg_world)
    assert model(pg_world.path) == {
        "orders": ["order_item"],
        "order_tax": [],
        "order_detail": [],
    }
    assert "a sample of" in pg_world.path.read_text()


def test_parts_of_a_table_partitioned_by_date_in_another_schema(pg_world):
    parent = "order_id int, day date, FOREIGN KEY (order_id, day) REFERENCES orders"
    pg_world.sql(f"""
        CREATE SCHEMA shop; SET search_path = shop;
        CREATE TABLE orders (id int, day date, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
        CREATE TABLE rest PARTITION OF orders DEFAULT;
        CREATE TABLE order_lines ({parent}, n int, PRIMARY KEY (order_id, day, n));
        CREATE TABLE order_taxes ({parent}, n int, PRIMARY KEY (order_id, day, n));
        CREATE TABLE order_scans ({parent}, at date, PRIMARY KEY (order_id, day, at));
        INSERT INTO orders VALUES (1, '2020-01-01'), (1, '2020-01-02');
        INSERT INTO order_lines SELECT *, 1 FROM orders; INSERT INTO order_taxes SELECT *, 1 FROM orders;
        INSERT INTO order_scans SELECT *, day FROM orders
    """)
    init(pg_world)
    assert model(pg_world.path) == {"shop.orders": ["order_lines", "order_taxes"], "shop.order_scans": []}
    assert_every_row_lands(pg_world.run())
