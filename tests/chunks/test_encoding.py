"""A chunk in a staging file."""

import pyarrow as pa

from airflow_rdb2mongo.chunks.chunk import Span
from airflow_rdb2mongo.chunks.encoding import from_arrays, to_arrays
from airflow_rdb2mongo.columns.named_arrays import pack, unpack
from airflow_rdb2mongo.engine.pipeline import build, for_delivery, run_clean, run_nest, run_validate
from airflow_rdb2mongo.engine.session import lay_out, open_source
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.phases.extract import extract
from airflow_rdb2mongo.sources.settings import SourceSettings

SHOP = """
CREATE TABLE orders (id INT PRIMARY KEY, total INT, day DATE, land INT);
CREATE TABLE line (id INT PRIMARY KEY, orders INT, doc JSON, note LONGTEXT);
CREATE TABLE land (id INT PRIMARY KEY, name VARCHAR(9));
INSERT INTO orders VALUES (1, 5, '2020-05-00', 1), (2, -1, NULL, 9), (3, 500, NULL, 1),
                          (4, 1, NULL, 2), (5, 1, NULL, 1);
INSERT INTO line VALUES (1, 1, '{"a": 1}', 'x'), (2, 3, '[]', 'y'), (3, 5, NULL, REPEAT('z', 9000000)),
                        (4, 5, NULL, REPEAT('z', 9000000));
INSERT INTO land VALUES (1, 'here'), (2, 'hidden');
"""
MAPPING = """
<collection table="orders" max-rejects="100%">
  <omit column="land"/><field name="total"><check min="0" else="null"/><check max="100"/></field>
  <embed table="line" on="orders=id"><python call="copy:copy"/></embed>
  <embed name="country" table="land" on="id=land" where="id = 1"/>
</collection>
"""


def test_a_chunk_staged_between_all_phases_gives_what_one_in_memory_does(world):
    world.sql(SHOP)
    world.map(MAPPING)
    mapping, span = read_mapping(world.path), Span("orders", "orders", 0, None, None)
    with open_source(mapping, SourceSettings.from_url(world.source.url)) as source:
        [collection] = lay_out(mapping, source)
        chunk = extract(source, collection, span)

    def staged(chunk):
        return from_arrays(collection, span, unpack(pack(to_arrays(chunk))))

    direct = for_delivery(build(chunk))
    through = staged(for_delivery(run_nest(staged(run_clean(staged(run_validate(staged(chunk))))), None)))
    assert to_arrays(through) == to_arrays(direct)
    assert len(through.nested.built) == 3
    assert [problem.kind for _, problem in through.nested.too_large] == ["too large"]
    assert through.cleaned.counts["orders", "set aside: its document is over 16 MiB"] == 1
    assert ("orders/country", "migrated") in through.cleaned.shared_ids
    assert {each.kind for each in build(chunk).cleaned.audited} >= {"set aside", "replaced"}


def test_a_file_of_an_earlier_release_counts_as_lost():
    assert from_arrays(None, None, {("reading",): pa.array(["1"]), ("t", "raw", "v"): pa.array([1])}) is None
