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
