"""Rows past a `limit` are counted and not read, and a shared row is weighed by its copies."""

import pytest

from airflow_rdb2mongo.chunks.chunk import Span
from airflow_rdb2mongo.engine.session import lay_out, open_source
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.phases import extract
from airflow_rdb2mongo.sources.settings import SourceSettings

THREADS = """
CREATE TABLE p (id INT PRIMARY KEY, code VARCHAR(5) NOT NULL UNIQUE); INSERT INTO p VALUES (1, 'a'), (2, 'b'), (3, 'c');
CREATE TABLE c (id INT NOT NULL {key}, p INT, code VARCHAR(5), score INT, u INT); CREATE INDEX c_p ON c (p);
INSERT INTO c SELECT n, 1, 'a', CASE WHEN n % 10 > 0 THEN n % 7 END, n % 50 FROM numbers;
INSERT INTO c VALUES (1001, 2, 'b', 1, 1), (1002, 2, 'b', 6, 60), (1003, 9, 'z', 1, 2);
CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO u SELECT n FROM numbers WHERE n <= 70;
CREATE TABLE g (id INT PRIMARY KEY, c INT); INSERT INTO g SELECT n, n % 100 + 301 FROM numbers;
"""
BELOW = """<embed name="by" table="u" on="id=u"/><embed table="g" on="c=id" limit="1"/>
<aggregate name="n" table="g" on="c=id" calc="COUNT(*)"/>"""
RULE = '<field name="score"><check max="0"/></field>'


def extracted(world, **options):
    mapping = read_mapping(world.path)
    with open_source(mapping, SourceSettings.from_url(world.source.url)) as source:
        [collection] = lay_out(mapping, source)
        span = Span(collection.name, collection.root.path, 0, None, None)
        return extract.extract(source, collection, span, **options)


@pytest.mark.parametrize(
    ("key", "attributes", "inside", "least_bytes", "read"),
    [
        ("PRIMARY KEY", 'on="p=id" order-by="id desc"', BELOW, 2**20, 3 + 2),
        ("PRIMARY KEY", 'on="code=code" order-by="id desc" where="id != 399"', RULE, 0, 24 + 2),
        ("", 'on="p=id" order-by="score desc"', "", 0, 3 + 2),
        ("PRIMARY KEY", 'on="p=id"', "", 2**20, 402),
    ],
    ids=["rows below", "rejected rows", "no key", "light"],
)
def test_only_the_first_rows_are_read(any_world, monkeypatch, key, attributes, inside, least_bytes, read):
    monkeypatch.setattr(extract, "LIMITED_BYTES", least_bytes)
    any_world.numbers(400)
    any_world.sql(THREADS.format(key=key))
    embed = f'<embed table="c" limit="3" {attributes}>{inside}</embed>'
    any_world.map(f'<collection table="p" max-rejects="100%">{embed}</collection>')
    rows = extracted(any_world).extracted["p/c"]
    assert (rows.counted, rows.counted - rows.unread) == (402, read)
    any_world.assert_matches_oracle(any_world.run())


def test_a_row_is_weighed_by_its_own_copies_at_any_depth(world, monkeypatch):
    monkeypatch.setattr(extract, "MAX_BYTES", 400_000)
    world.numbers(200)
    world.sql(
        """CREATE TABLE brand (id INT PRIMARY KEY, terms TEXT); CREATE TABLE shop (id INT PRIMARY KEY, brand INT);
           INSERT INTO brand SELECT n, IF(n = 1, REPEAT('x', 9000), '') FROM numbers;
           INSERT INTO shop SELECT n, n FROM numbers;
           CREATE TABLE sale (id INT PRIMARY KEY, shop INT); INSERT INTO sale SELECT n, n FROM numbers"""
    )
    world.map(
        """<collection table="sale"><embed name="s" table="shop" on="id=shop">
             <embed name="b" table="brand" on="id=brand"/></embed></collection>"""
    )
    extracted(world, bounded=True)
    world.sql("UPDATE sale SET shop = 1 WHERE id <= 60")
    with pytest.raises(extract.TooHeavy):
        extracted(world, bounded=True)


ORDERS = {
    "ENUM('z', 'm', 'a')": "1 + n % 3",
    "SET('z', 'm', 'a')": "n % 8",
    "VARCHAR(9)": "ELT(1 + n % 6, 'a', 'A', 'a ', 'É', 'b')",
    "VARCHAR(9) CHARACTER SET latin1": "ELT(1 + n % 5, 'ä', 'Z', 'å', 'a')",
    "TEXT": "CONCAT(REPEAT('x', 1500), n * 7 % 31)",
    "MEDIUMTEXT": "CONCAT(REPEAT('x', 9000), n * 7 % 31)",
    "BLOB": "CONCAT(REPEAT('x', 8185 + n % 9), n * 7 % 31)",
    "FLOAT": "1 + (n * 7 % 31) / 1e7",
    "BIT(9)": "n * 37 % 500",
    "TIME(3)": "SEC_TO_TIME((n * 7 % 31 - 15) / 4)",
    "DATETIME": "IF(n % 4, FROM_UNIXTIME(1600000000 + n * 7 % 31), '0000-00-00')",
}


def test_the_source_ranks_rows_in_the_order_in_which_it_sends_them(each_world, monkeypatch):
    each_world.numbers(60)
    each_world.sql(
        f"""CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (0), (1);
            CREATE TABLE c (id INT PRIMARY KEY, p INT, {", ".join(f"v{at} {kind}" for at, kind in enumerate(ORDERS))},
                            KEY (p));
            INSERT INTO c SELECT n, n > 30, {", ".join(ORDERS.values())} FROM numbers"""
    )
    orders = [f"v{at}{direction}" for at in range(len(ORDERS)) for direction in ("", " desc")]
    embed = '<embed name="e{}" table="c" on="p=id" order-by="{}" limit="3" columns="id"/>'
    each_world.map(f'<collection table="p">{"".join(embed.format(*each) for each in enumerate(orders))}</collection>')
    whole = extracted(each_world)
    monkeypatch.setattr(extract, "LIMITED_BYTES", 0)
    first = extracted(each_world)
    for order, node in zip(orders, whole.top.children, strict=True):
        ids, firsts = (chunk.extracted[node.path].columns["id"].to_pylist() for chunk in (whole, first))
        assert firsts == ids[:3] + ids[30:33], order
