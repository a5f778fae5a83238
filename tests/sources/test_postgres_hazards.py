"""What PostgreSQL keeps or names in a way of its own: zones, large objects, encodings and inheritance."""

from contextlib import closing
from datetime import datetime
from xml.etree import ElementTree

import pytest
from bson import Int64

from airflow_rdb2mongo.sources import servers
from airflow_rdb2mongo.sources.postgres import large_objects
from airflow_rdb2mongo.sources.settings import SourceSettings
from tests.init_output import assert_every_row_lands, indexes, init, model
from tests.world import cli


def catalog(world, *tables):
    with closing(servers.connect(SourceSettings.from_url(world.source.url), world.name, None)) as source:
        return source.catalog(tables)[0]


def test_a_zone_is_an_offset_only_if_its_clocks_never_change(pg_world):
    pg_world.sql("CREATE TABLE t (id int PRIMARY KEY, local timestamp(0))")
    named = {name: name for name in ("GB", "CET", "Poland", "Israel", "NZ", "EST5EDT", "Japan", "Europe/London")}
    fixed = {"GMT": "UTC", "UTC+3": "-03:00", "<+0530>-5:30": "+05:30", "+08:00": "-08:00", "gb": "GB"}
    rules = {"CET-1CEST,M3.5.0,M10.5.0/3": None, "AAA0BBB": None}
    for zone, written in (named | fixed | rules).items():
        pg_world.sql(f"ALTER DATABASE {pg_world.name} SET timezone = '{zone}'")
        outcome = init(pg_world, "--overwrite", status=0 if written else 2)
        assert ElementTree.parse(pg_world.path).find("sdb").get("timezone") == written
        assert written or "Add the zone" in outcome.err


def test_summer_in_a_zone_without_a_slash(pg_world):
    pg_world.sql(
        f"""ALTER DATABASE {pg_world.name} SET timezone = 'GB'; CREATE TABLE t (id int PRIMARY KEY, local timestamp(0));
        INSERT INTO t VALUES (1, '2024-07-01 13:00'), (2, '2024-01-15 12:00')"""
    )
    pg_world.map('<collection table="t"/>', sdb="")
    assert "the server runs in GB" in pg_world.cli("run", status=2).err
    init(pg_world, "--overwrite")
    pg_world.run()
    assert [each["local"] for each in pg_world.db.t.find()] == [datetime(2024, 7, 1, 12), datetime(2024, 1, 15, 12)]


@pytest.mark.parametrize("zone", ["GB", "AAA0BBB"])
def test_conditions_run_in_the_zone_of_the_server(pg_world, zone):
    pg_world.sql(
        f"""ALTER DATABASE {pg_world.name} SET timezone = '{zone}'; CREATE TABLE t (id int PRIMARY KEY, at timestamptz);
        INSERT INTO t VALUES (1, '2024-07-01 23:30'), (2, '2024-01-01 23:30')"""
    )
    pg_world.map('<collection table="t" where="extract(day FROM at) = 2"/>', sdb="")
    pg_world.run()
    assert pg_world.db.t.distinct("_id") == [1]


def test_large_objects_arrive_as_their_contents(pg_world):
    pg_world.sql(
        r"""CREATE EXTENSION lo; CREATE DOMAIN scan AS lo;
        SELECT lo_from_bytea(71, 'one'), lo_from_bytea(72, '\x00ff21'), lo_create(73), lo_from_bytea(74, 'one');
        CREATE TABLE t (id int PRIMARY KEY, body lo UNIQUE, plain oid, own scan, pages oid[], tab oid, n oid);
        INSERT INTO t VALUES (1, 71, 72, 73, '{{71,NULL},{72,73}}', 'pg_class'::regclass, 5),
            (2, 74, NULL, NULL, '{}', NULL, 0), (3, NULL, 71, NULL, '[0:0]={71}', NULL, NULL),
            (4, 73, 73, 71, NULL, NULL, 6);
        CREATE TABLE bare AS SELECT body FROM t;
        CREATE TABLE file (object oid PRIMARY KEY); INSERT INTO file VALUES (71), (74);
        CREATE TABLE mail (id int PRIMARY KEY, file oid REFERENCES file); INSERT INTO mail VALUES (1, 74)"""
    )
    init(pg_world, "--flat")
    assert indexes(pg_world.path)["t"] == [] and '"tab" are no large objects' in pg_world.path.read_text()
    assert_every_row_lands(pg_world.run("--chunk-rows", 2))
    names = ("id", "body", "plain", "own", "pages", "tab", "n")
    rows = [
        (1, b"one", b"\0\xff!", b"", [[b"one", None], [b"\0\xff!", b""]], Int64(1259), Int64(5)),
        (2, b"one", None, None, [], None, Int64(0)),
        (3, None, b"one", None, r'[0:0]={"\\x6f6e65"}', None, None),
        (4, b"", b"", b"one", None, None, Int64(6)),
    ]
    pg_world.assert_holds("t", [{"_id": row[0], **dict(zip(names, row, strict=True))} for row in rows])
    pg_world.assert_holds("bare", [{"body": row[1]} for row in rows])
    pg_world.assert_holds("file", [{"_id": n, "object": n, "object_contents": b"one"} for n in (Int64(71), Int64(74))])
    pg_world.assert_holds("mail", [{"_id": 1, "id": 1, "file": Int64(74)}])


def test_an_oid_is_a_number_in_a_database_without_large_objects(pg_world):
    pg_world.sql("CREATE TABLE t (n oid)")
    table = catalog(pg_world, "t").tables["t"]
    assert (table.columns[0].kind, table.notes) == ("int64", ())
    pg_world.sql("SELECT lo_create(0)")
    assert catalog(pg_world, "t").tables["t"].columns[0].kind == "binary"


def test_large_objects_count_towards_the_weight_of_a_chunk(pg_world, monkeypatch):
    monkeypatch.setattr("airflow_rdb2mongo.phases.extract.MAX_BYTES", 50_000)
    pg_world.sql(
        """CREATE TABLE t (id int PRIMARY KEY, body oid);
        INSERT INTO t SELECT n, lo_from_bytea(0, repeat('x', 20000)::bytea) FROM generate_series(1, 5) n"""
    )
    pg_world.map('<collection table="t"/>')
    pg_world.run("--chunk-rows", 5)
    assert pg_world.db["_rdb2mongo_chunks"].count_documents({}) >= 3
    pg_world.assert_holds("t", [{"_id": n, "id": n, "body": b"x" * 20000} for n in range(1, 6)])


def test_a_large_object_that_cannot_be_read_stops_the_run(pg_world, monkeypatch):
    monkeypatch.setattr(large_objects, "MAX_BYTES", 3)
    user = pg_world.name
    pg_world.sql(
        f"""CREATE TABLE t (id int PRIMARY KEY, body oid, pages oid[]);
        SELECT lo_from_bytea(71, 'one'), lo_from_bytea(72, 'four');
        INSERT INTO t VALUES (1, 71, '{{71}}'), (2, 99, NULL), (3, 72, NULL), (4, NULL, '{{71,98}}');
        CREATE ROLE {user} LOGIN PASSWORD 'sesame'; GRANT SELECT ON t TO {user}"""
    )
    for row, said in {
        2: '"body" of the row with id = 2 points at the large object 99, which does not exist',
        3: '"body" of the row with id = 3 points at the large object 72, which is over',
        4: '"pages" of the row with id = 4 points at the large object 98, which does not exist',
    }.items():
        pg_world.map(f'<collection table="t" where="id IN (1, {row})"/>')
        assert said in pg_world.cli("preview", status=1).err
    pg_world.map('<collection table="t" where="id = 1"/>')
    command = ["preview", pg_world.path, "--source", f"postgresql://{user}:sesame@127.0.0.1:{pg_world.source.port}"]
    grant = cli(*command).err.partition("Ask for: ")[2].partition(";")[0]
    assert grant == f'GRANT SELECT ON LARGE OBJECT 71 TO "{user}"'
    pg_world.sql(grant)
    assert cli(*command).status == 0


@pytest.mark.parametrize(
    ("encoding", "good", "text", "bad"),
    [
        ("WIN1252", b"\xe9\x80\xff", "é€ÿ", b"\xe9\x81"),
        ("WIN1253", b"\xe1", "\u03b1", b"\xff\xe1"),
        ("EUC_JP", b"\xa4\xa2\x8e\xb1\x8f\xb0\xa1", "あｱ丂", b"\xa4\xa2\xa9\xa1"),
        ("EUC_TW", b"\xc4\xa1\x8e\xa2\xa1\xa1", "一乂", b"\x8e\xa2\xfe\xfe"),
        ("SQL_ASCII", "é".encode(), "é", b"\xffa"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isascii() else "",
)
def test_text_without_a_unicode_form_is_kept_as_bytes(pg_world, encoding, good, text, bad):
    name = f"{pg_world.name}_bytes"
    values = {b"": "", b"b": "b", good: text, bad: bad, bad + b"z": bad + b"z"}
    listed = ", ".join(f"(convert_from('\\x{stored.hex()}', '{encoding}'))" for stored in values)
    pg_world.source.run_script(f"CREATE DATABASE {name} ENCODING {encoding} TEMPLATE template0")
    pg_world.source.run_script(
        f"""CREATE TABLE t (k text PRIMARY KEY, pad char(2) DEFAULT 'a', nothing text); INSERT INTO t VALUES {listed};
        CREATE TABLE bare AS SELECT k FROM t""",
        name,
    )
    pg_world.map(
        '<collection table="t"><ref name="same" table="bare" on="k" value="k"/></collection><collection table="bare"/>',
        database=name,
    )
    outcome = pg_world.run("--chunk-rows", 2 if encoding != "WIN1252" else 1)
    pg_world.assert_holds("t", [{"_id": k, "k": k, "pad": "a ", "nothing": None, "same": [k]} for k in values.values()])
    pg_world.assert_holds("bare", [{"k": k} for k in values.values()])
    assert outcome.accounts["t"]["corrected"] == {"k: kept as bytes": 2}


def test_every_type_that_holds_text_keeps_such_bytes(pg_world):
    name = f"{pg_world.name}_bytes"
    pg_world.source.run_script(f"CREATE DATABASE {name} ENCODING WIN1252 TEMPLATE template0")
    pg_world.source.run_script(
        r"""CREATE TYPE mood AS ENUM ('é', E'\x81'); CREATE TYPE pair AS (a int, b text);
        CREATE TABLE t (m mood PRIMARY KEY, j json, a text[], p pair);
        INSERT INTO t VALUES ('é', '["é"]', '{é}', '(,)'), (E'\x81', E'"\x81"', E'{\x81}', E'(1,\x81)')""",
        name,
    )
    pg_world.map('<collection table="t"/>', database=name)
    pg_world.run("--chunk-rows", 1)
    rows = [("é", ["é"], ["é"], "(,)"), (b"\x81", b'"\x81"', b"{\x81}", b"(1,\x81)")]
    pg_world.assert_holds("t", [{"_id": m, "m": m, "j": j, "a": a, "p": p} for m, j, a, p in rows])


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252"])
def test_a_field_reads_the_stored_bytes_in_another_encoding(pg_world, encoding):
    name = f"{pg_world.name}_bytes"
    pg_world.source.run_script(f"CREATE DATABASE {name} ENCODING {encoding} TEMPLATE template0")
    texts = ["Zoë", "张三", "Á"]
    listed = ", ".join(f"(convert_from('\\x{text.encode().hex()}', '{encoding}'))" for text in texts)
    pg_world.source.run_script(f"CREATE TABLE t (name text); INSERT INTO t VALUES {listed}", name)
    pg_world.map('<collection table="t"><field name="name" encoding="utf-8"/></collection>', database=name)
    pg_world.run()
    pg_world.assert_holds("t", [{"name": text} for text in texts])


VEHICLES = """CREATE TABLE vehicle (id int PRIMARY KEY, name text);
CREATE TABLE truck (payload int, PRIMARY KEY (id)) INHERITS (vehicle); CREATE TABLE retired () INHERITS (vehicle);
CREATE TABLE vehicle_detail (id int PRIMARY KEY, vehicle_id int NOT NULL REFERENCES vehicle);
CREATE TABLE log (n int); CREATE TABLE log_2020 () INHERITS (log);
CREATE TABLE a (x int); CREATE TABLE b (y int); CREATE TABLE ab () INHERITS (a, b);
CREATE TABLE placeholder (); CREATE TABLE base (); CREATE TABLE derived (z int) INHERITS (base);
INSERT INTO vehicle VALUES (1, 'cart'); INSERT INTO truck VALUES (2, 'lorry', 9); INSERT INTO retired VALUES (1, 'old');
INSERT INTO vehicle_detail VALUES (7, 1); INSERT INTO log VALUES (1); INSERT INTO log_2020 VALUES (2);
INSERT INTO ab VALUES (1, 2); INSERT INTO derived VALUES (3)"""


def test_init_gives_each_inherited_row_once_and_skips_tables_without_columns(pg_world):
    pg_world.sql(VEHICLES)
    assert "no columns: base, placeholder" in init(pg_world).err
    written = pg_world.path.read_text()
    assert "placeholder is skipped" in written and "inherit from it (log_2020)" in written
    assert set(model(pg_world.path)) == {"vehicle", "truck", "retired", "log", "a", "b", "ab", "derived"}
    assert_every_row_lands(pg_world.run())
    for name, documents in {
        "vehicle": [{"_id": 1, "id": 1, "name": "cart", "vehicle_detail": [{"id": 7, "vehicle_id": 1}]}],
        "truck": [{"_id": 2, "id": 2, "name": "lorry", "payload": 9}],
        "retired": [{"id": 1, "name": "old"}],
        "log": [{"n": 1}, {"n": 2}],
        "a": [],
        "ab": [{"x": 1, "y": 2}],
        "derived": [{"z": 3}],
    }.items():
        pg_world.assert_holds(name, documents)


def test_check_tells_of_inherited_rows_and_of_a_table_without_columns(pg_world):
    pg_world.sql(VEHICLES)
    pg_world.map('<collection table="vehicle"/>')
    assert "inherit from it (retired, truck)" in pg_world.cli("check").text
    pg_world.map('<collection name="own" table="only Vehicle"><embed table="vehicle_detail"/></collection>')
    assert "inherit from" not in pg_world.cli("check").text
    pg_world.map('<collection table="placeholder"/>')
    said = pg_world.cli("run", status=1).err
    assert '"placeholder" has no columns' in said and "omitted" not in said


def test_not_null_counts_only_where_it_holds_for_every_row(pg_world):
    pg_world.sql(
        """CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
        CREATE TABLE plain (n int NOT NULL); CREATE TABLE parent (n int NOT NULL);
        CREATE TABLE child () INHERITS (parent);
        CREATE FOREIGN TABLE far (n int NOT NULL) SERVER nowhere;
        CREATE TABLE parted (n int NOT NULL) PARTITION BY LIST (n);
        CREATE FOREIGN TABLE part PARTITION OF parted DEFAULT SERVER nowhere"""
    )
    tables = catalog(pg_world, "plain", "parent", "ONLY parent", "far", "parted").tables
    assert {name for name, table in tables.items() if not table.columns[0].nullable} == {"plain", "ONLY parent"}


def test_a_not_null_that_is_not_valid_loses_no_row(pg_world):
    if int(pg_world.sql("SHOW server_version_num")) < 180000:
        pytest.skip("NOT NULL ... NOT VALID came with PostgreSQL 18")
    pg_world.sql(
        """CREATE TABLE t (n int UNIQUE, m int NOT NULL);
        INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (NULL, 4), (NULL, 5);
        ALTER TABLE t ADD CONSTRAINT late NOT NULL n NOT VALID"""
    )
    assert [column.nullable for column in catalog(pg_world, "t").tables["t"].columns] == [True, False]
    pg_world.map('<collection table="t"/>')
    pg_world.run("--chunk-rows", 2)
    pg_world.assert_holds("t", [{"n": m if m < 4 else None, "m": m} for m in range(1, 6)])
