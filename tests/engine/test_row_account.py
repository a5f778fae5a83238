"""The account is held against counts that do not follow from it, so a row that gets lost shows."""

from dataclasses import replace

import pytest

from airflow_rdb2mongo.chunks.chunk import Chunk, Span
from airflow_rdb2mongo.engine.row_account import add_up
from airflow_rdb2mongo.engine.session import lay_out, open_source
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.phases import clean, extract
from airflow_rdb2mongo.sources import reach
from airflow_rdb2mongo.sources.settings import SourceSettings

SHOP = """
CREATE TABLE maker (id INT PRIMARY KEY); CREATE TABLE product (id INT PRIMARY KEY, maker_id INT);
CREATE TABLE photo (id INT PRIMARY KEY, product_id INT); CREATE TABLE orders (id INT PRIMARY KEY, open INT);
CREATE TABLE line (id INT PRIMARY KEY, order_id INT, product_id INT);
INSERT INTO maker VALUES (1), (2), (3), (4); INSERT INTO product VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 1);
INSERT INTO photo VALUES (1, 1), (2, 4), (3, 9), (4, 5); INSERT INTO orders VALUES (1, 1), (2, 0), (3, 1);
INSERT INTO line VALUES (1, 1, 1), (2, 2, 2), (3, 9, 3), (4, 3, 5);
"""
INDEXES = "CREATE INDEX a ON line (product_id); CREATE INDEX b ON product (maker_id);"
MAPPING = """
<collection table="orders" where="open = 1" max-rejects="100%"><embed table="line" on="order_id=id">
  <embed table="product" on="id=product_id"><embed table="maker" on="id=maker_id"/>
    <embed table="photo" on="product_id=id"/></embed>
</embed></collection><collection table="line"/>
"""
PRODUCT, MAKER, PHOTO = "orders/line/product", "orders/line/product/maker", "orders/line/product/photo"


def lose_a_product(monkeypatch):
    """Every query of the chunks misses it, so that they agree with each other."""
    read = extract.read_node

    def reading(reader, selection, *rest, **named):
        if selection.lineage[-1].path == PRODUCT and len(selection.lineage) > 1:
            *above, use = selection.lineage
            view = replace(use.table, name="some_products", location=(*use.table.location[:-1], "some_products"))
            selection = replace(selection, lineage=(*above, replace(use, table=view)))
        return read(reader, selection, *rest, **named)

    monkeypatch.setattr(extract, "read_node", reading)


@pytest.mark.parametrize(
    ("indexes", "chunk_rows", "drift"),
    [(INDEXES, 3, {PRODUCT: 1, PHOTO: 1}), ("", 100, {PRODUCT: 1})],
    ids=["indexed", "scanned once"],
)
def test_a_lost_lookup_shows_as_drift(any_world, monkeypatch, indexes, chunk_rows, drift):
    any_world.sql(SHOP + indexes + "CREATE VIEW some_products AS SELECT * FROM product WHERE id <> 5")
    any_world.map(MAPPING)
    outcome = any_world.run("--chunk-rows", chunk_rows)
    any_world.assert_matches_oracle(outcome)
    assert [outcome.accounts[path]["unreferenced"] for path in (PRODUCT, MAKER, PHOTO)] == [2, 2, 1]
    lose_a_product(monkeypatch)
    accounts = any_world.run("--collections", "orders").accounts
    assert {path: account["drift"] for path, account in accounts.items() if account["drift"]} == drift
    assert accounts[PRODUCT]["unreferenced"] == 2
    assert f"{PRODUCT}: drift of 1 row" in any_world.cli("status").out


@pytest.mark.parametrize(("chunk_rows", "most"), [(3, reach.MAX_SCANNED_ROWS), (100, -1)])
def test_an_unindexed_parent_is_not_scanned_for_each_chunk_nor_when_it_is_large(world, monkeypatch, chunk_rows, most):
    world.sql(SHOP)
    world.map(MAPPING)
    monkeypatch.setattr(reach, "MAX_SCANNED_ROWS", most)
    asked = []
    for name in ("by_scanning", "by_probing"):
        monkeypatch.setattr(reach, name, lambda *arguments: asked.append(arguments))
    world.assert_matches_oracle(world.run("--chunk-rows", chunk_rows))
    assert not asked


def test_an_indexed_parent_is_probed_and_not_scanned(each_world):
    each_world.numbers(20_000)
    each_world.sql(
        "CREATE TABLE land (id INT PRIMARY KEY); INSERT INTO land SELECT n FROM numbers WHERE n <= 60;"
        "CREATE TABLE visit (id INT PRIMARY KEY, land_id INT, KEY (land_id));"
        "INSERT INTO visit SELECT n, n % 3 + 1 FROM numbers; ANALYZE TABLE land, visit"
    )
    each_world.map('<collection table="visit"><embed table="land" on="id=land_id"/></collection>')
    mapping = read_mapping(each_world.path)
    with open_source(mapping, SourceSettings.from_url(each_world.source.url)) as source:
        [collection] = lay_out(mapping, source)

        def rows_read():
            return sum(int(row[1]) for row in source.raw_rows("SHOW SESSION STATUS LIKE 'Handler_read%'"))

        before = rows_read()
        chunk = extract.extract(source, collection, Span("visit", "visit/land", 1, None, None))
        assert chunk.extracted["visit/land"].unreached == 57
        assert rows_read() - before < 2000


@pytest.mark.parametrize("table", ["orders", "line"])
@pytest.mark.parametrize("where", ["outcomes", "documents"])
def test_a_row_lost_within_a_chunk_is_an_error(world, monkeypatch, table, where):
    world.sql(SHOP)
    lines = '<embed table="line" on="order_id=id" join="inner"/>' if table == "line" else ""
    world.map(f'<collection table="orders">{lines}</collection>')
    decide, migrated = clean.decide, Chunk.migrated

    def deciding(chunk):
        fates = decide(chunk)
        for path, own in fates.items():
            if path.endswith(table):
                own.of = own.of[:-1]
        return fates

    def choosing(chunk, use):
        rows = migrated(chunk, use)
        return rows[:-1] if use.table.name == table else rows

    monkeypatch.setattr(*((clean, "decide", deciding) if where == "outcomes" else (Chunk, "migrated", choosing)))
    said = world.cli("run", status=1).text
    assert f'The rows of "{table}" do not balance' in said
    assert not world.stored("orders")


USES = [{"path": "a", "table": "a", "shared": False}, {"path": "a/b", "table": "b", "shared": True}]


def added(*counts):
    return [(each.source_rows, each.unreferenced, each.drift) for each in add_up(USES, counts, (), complete=True)]


def test_a_roots_total_is_the_sources_count():
    assert added(("a", "total", 5), ("a", "migrated", 3), ("a", "left out", 1))[0] == (5, 0, 1)


def test_chunks_of_ledger_format_1_add_up_alone_and_beside_later_ones():
    old = [("a", "migrated", 3), ("a/b", "total", 4)]
    assert added(*old) == [(3, 0, 0), (4, 4, 0)]
    later = [
        ("a", "total", 2),
        ("a", "migrated", 2),
        *(("a/b", label, 1) for label in ("total", "searched", "unreached")),
    ]
    assert added(*old, *later) == [(5, 0, 0), (5, 5, 0)]


def test_a_recount_after_a_sync_balances_the_lookups_far_from_the_change(world):
    world.sql(SHOP + INDEXES)
    world.map(MAPPING)
    world.run()
    for change in ("UPDATE line SET product_id = 4 WHERE id = 1", "DELETE FROM maker WHERE id = 3"):
        world.sql(change)
        world.assert_matches_oracle(world.sync("--recount"))


def test_an_aggregate_under_a_lookup_counts_a_group_once_however_its_rows_spell_the_key(world):
    world.sql(
        """CREATE TABLE post (id INT PRIMARY KEY, tag CHAR(1)); CREATE TABLE tag (id CHAR(1) PRIMARY KEY);
           CREATE TABLE vote (id INT PRIMARY KEY, tag CHAR(1), up INT);
           INSERT INTO post VALUES (1, 'a'), (2, 'b'); INSERT INTO tag VALUES ('a'), ('b');
           INSERT INTO vote VALUES (1, 'a', 1), (2, 'A', 0), (3, 'b', 0), (4, 'B', 1), (5, 'A', 0), (6, 'b', 0)"""
    )
    for up in (0, 1):
        world.map(
            f"""<collection name="post{up}" table="post"><embed name="about" table="tag" on="id=tag">
                  <aggregate name="votes" table="vote" on="tag=id" where="up = {up}" calc="COUNT(*)"/>
                </embed></collection>"""
        )
        world.assert_matches_oracle(world.run())
