"""Each PostgreSQL type, against values written out here."""

from datetime import datetime as at

from bson import Binary, Decimal128, Int64

ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
UUID = Binary(bytes.fromhex(ID.replace("-", "")), 4)
TYPES = """CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN feeling AS mood; CREATE DOMAIN price AS numeric(6,2);
    CREATE DOMAIN dear AS price; CREATE TYPE pair AS (a int, b json); CREATE EXTENSION citext;"""
# For each type: a literal, and the field that it gives.
VALUES = {
    "smallint": {"-32768": -32768},
    "bigint": {"9223372036854775807": Int64(2**63 - 1), "1": Int64(1)},
    "boolean": {"t": True, "f": False},
    "numeric": {
        **{text: Decimal128(text) for text in ("1.50", "0", "-0.001", "NaN", "Infinity", "-Infinity", "1E-50")},
        "1234567890123456789012345.678": Decimal128("1234567890123456789012345.678"),
        "1e40": Decimal128("1" + "0" * 40),
        "1" * 35: "1" * 35,
    },
    "numeric(5,2)": {"1.5": Decimal128("1.50"), "NaN": Decimal128("NaN")},
    "numeric(3,-2)": {"1200": Decimal128("1200")},
    "numeric(100,40)": {"0.5": Decimal128("0.5" + "0" * 39)},
    "dear": {"3": Decimal128("3.00")},
    "money": {"-1234.5": Decimal128("-1234.50")},
    "real": {"0.1": 0.1, "1234567": 1234567.0, "NaN": float("nan"), "-Infinity": float("-inf")},
    "float8": {"0.30000000000000004": 0.1 + 0.2, "Infinity": float("inf"), "-0": -0.0, "5e-324": 5e-324},
    "text": {text: text for text in ("\ufeffa", "", 'a,"b"\r\n\\', "NULL", "\\.", "张😀 ")},
    "char(3)": {"a": "a  "},
    "citext": {"Ab": "Ab"},
    "mood": {"ok": "ok", "sad": "sad"},
    "feeling": {"ok": "ok", "sad": "sad"},
    "bytea": {"\\x00ff2c": b"\0\xff,", "": b""},
    "uuid": {ID: UUID},
    "bit(1)": {"1": True},
    "bit(64)": {"1" * 64: Decimal128(str(2**64 - 1)), "0" * 63 + "1": Int64(1)},
    "varbit": {"0010": "0010"},
    "date": {"2020-02-29": at(2020, 2, 29), **{t: t for t in ("infinity", "0044-03-15 BC", "10000-01-01")}},
    "timestamp(3)": {"2020-01-01 08:00:00.12": at(2020, 1, 1, 0, 0, 0, 120000), "-infinity": "-infinity"},
    "timestamptz(0)": {"2020-01-01 00:00+02": at(2019, 12, 31, 22), "infinity": "infinity"},
    "time": {"24:00": "24:00:00", "01:02:03.4": "01:02:03.4"},
    "timetz": {"01:02+05:30": "01:02:00+05:30"},
    "interval": {"1 year 2 mons -3 days 04:05:06.000007": "P1Y2M-3DT4H5M6.000007S", "24 hours": "PT24H"},
    "jsonb": {'{"b": 1.10, "$a": [null, 1e30]}': {"b": 1.1, "$a": [None, Decimal128("1" + "0" * 30)]}},
    "json": {'{"a": 1, "a": 2}': '{"a": 1, "a": 2}', "[true]": [True]},
    "inet": {"10.0.0.1": "10.0.0.1", "10.0.0.0/8": "10.0.0.0/8"},
    "point": {"(1,2.5)": "(1,2.5)", "(0,0)": "(0,0)"},
    "int4range": {"[1,5]": "[1,6)"},
    "xml": {"<a/>": "<a/>"},
    "pair": {"(1,[])": "(1,[])"},
    "int[]": {
        "{1,NULL}": [1, None],
        "{}": [],
        "{{1,2,3},{4,5,6}}": [[1, 2, 3], [4, 5, 6]],
        "{{{1},{2}}}": [[[1], [2]]],
        "{{7,8,9},{0,0,NULL}}": [[7, 8, 9], [0, 0, None]],
        "[0:1]={7,8}": "[0:1]={7,8}",
    },
    "text[]": {
        r'{"",NULL,"NULL","a,}\"\\"," 中"}': ["", None, "NULL", 'a,}"\\', " 中"],
        '{{"}}"},{x}}': [["}}"], ["x"]],
    },
    "numeric[]": {"{1.50,NaN}": [Decimal128("1.50"), Decimal128("NaN")]},
    "real[]": {"{0.1}": [0.1]},
    "money[]": {"{1000}": [Decimal128("1000.00")]},
    "boolean[]": {"{t,f}": [True, False]},
    "bytea[]": {r'{"\\x00",NULL}': [b"\0", None]},
    "uuid[]": {f"{{{ID}}}": [UUID]},
    "mood[]": {"{ok}": ["ok"]},
    "jsonb[]": {r'{"{\"a\": 1}","[1]"}': [{"a": 1}, [1]]},
    "date[]": {"{2020-01-01,infinity}": [at(2020, 1, 1), "infinity"]},
    "timestamp[]": {
        '{"2020-01-01 08:00","2020-01-01 08:00:00.000001"}': [at(2020, 1, 1), "2020-01-01 08:00:00.000001"]
    },
    "timestamptz[]": {'{"2020-01-01 08:00+02",infinity}': [at(2020, 1, 1, 6), "infinity"]},
    "box[]": {"{(1,1),(0,0);(2,2),(0,0)}": "{(1,1),(0,0);(2,2),(0,0)}"},
}


def literal(text):
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def table_of(kinds, key="n int PRIMARY KEY"):
    """Row n has the nth value of each type, or NULL. Gives the script, and each row's fields."""
    rows = range(1 + max(len(VALUES[kind]) for kind in kinds))
    listed = [[dict(enumerate(VALUES[kind].items())).get(n, (None, None)) for kind in kinds] for n in rows]
    tuples = ", ".join(f"({n}, {', '.join(literal(text) for text, _ in listed[n])})" for n in rows)
    columns = ", ".join(f'"{kind}" {kind}' for kind in kinds)
    fields = [{"n": n, **{kind: value for kind, (_, value) in zip(kinds, listed[n], strict=True)}} for n in rows]
    return f"CREATE TABLE t ({key}, {columns}); INSERT INTO t VALUES {tuples};", fields


def test_every_type(pg_world):
    script, rows = table_of(list(VALUES))
    pg_world.sql(TYPES + script + "CREATE TABLE keyless AS SELECT * FROM t; CREATE VIEW seen AS SELECT * FROM t")
    # A condition puts the session into the mapping's zone.
    pg_world.map(
        '<collection table="t"/><collection table="seen" id="n" where="n # 64 > 0"/><collection table="keyless"/>',
        sdb='timezone="+08:00"',
    )
    outcome = pg_world.run("--chunk-rows", 4)
    for name in ("t", "seen"):
        pg_world.assert_holds(name, [{"_id": row["n"], **row} for row in rows])
    pg_world.assert_holds("keyless", rows)
    corrected = {reason.partition(":")[0]: count for reason, count in outcome.accounts["t"]["corrected"].items()}
    assert corrected == {"numeric": 1, "date": 3} | dict.fromkeys(
        ("timestamp(3)", "timestamptz(0)", "json", "int[]", "date[]", "timestamp[]", "timestamptz[]"), 1
    )
    pg_world.cli("preview")


def test_every_type_that_sorts_cuts_chunks_and_joins(pg_world):
    kinds = [kind for kind in VALUES if not kind.endswith("[]") and "json" not in kind and "," not in kind]
    script, rows = table_of(kinds)
    plain = ("point", "xml", "pair", "feeling")  # no index takes them
    pg_world.sql(TYPES + script + "".join(f'CREATE INDEX ON t ("{kind}");' for kind in kinds if kind not in plain))
    cut = [
        "numeric",
        "real",
        "money",
        "citext",
        "mood",
        "bytea",
        "uuid",
        "bit(64)",
        "date",
        "timestamptz(0)",
        "interval",
    ]
    refs = "".join(f'<ref name="same {kind}" table="t" on="{kind}"/>' for kind in kinds)
    pg_world.map(
        f'<collection table="t">{refs}</collection>'
        + "".join(f'<collection name="by {kind}" table="t" chunk-by="{kind}"/>' for kind in cut),
        sdb='timezone="Asia/Shanghai"',
    )
    pg_world.run("--chunk-rows", 3)
    same = [{f"same {kind}": [] if row[kind] is None else [row["n"]] for kind in kinds} for row in rows]
    pg_world.assert_holds("t", [{"_id": row["n"], **row, **found} for row, found in zip(rows, same, strict=True)])
    for kind in cut:
        pg_world.assert_holds(f"by {kind}", [{"_id": row["n"], **row} for row in rows])


def test_rules_never_take_a_special_value_for_a_plain_one(pg_world):
    pg_world.sql(
        f"""CREATE TABLE t (id uuid PRIMARY KEY, n numeric, f float8, tags text[], at timestamptz);
        INSERT INTO t VALUES ('{ID}', 'NaN', 'NaN', '{{" a",b}}', '2020-01-01 00:00:00.001002'),
            ('{"0" * 32}', 2.50, 'Infinity', '{{{{" a"}}}}', NULL)"""
    )
    pg_world.map(
        """<collection table="t"><field name="id" type="string"/><omit column="f"/>
        <field name="tags" clean="trim"><check regex="[a-z]" else="null"/></field>
        <field name="twice" calc="n * 2" else="default" default="-1"/><field name="label" merge="{n}/{id}"/>
        <field name="small" calc="f" else="null"><check scale="1"/></field></collection>"""
    )
    pg_world.run()
    first, second = pg_world.db.t.find().sort("_id", -1)
    assert (first["_id"], first["id"], first["tags"], first["at_micros"]) == (UUID, ID, ["a", "b"], 2)
    assert (first["twice"], first["label"], first["small"]) == (Decimal128("-1"), f"NaN/{ID}", None)
    assert (second["twice"], second["tags"]) == (Decimal128("5.00"), None)


def test_a_database_without_an_encoding_keeps_its_bytes(pg_world):
    name = f"{pg_world.name}_bytes"
    pg_world.source.run_script(f"CREATE DATABASE {name} ENCODING SQL_ASCII TEMPLATE template0")
    pg_world.source.run_script(
        r"CREATE TABLE t (k text PRIMARY KEY); INSERT INTO t VALUES ('é'), (E'\xe9'), ('a')", name
    )
    pg_world.map('<collection table="t"/>', database=name)
    pg_world.run("--chunk-rows", 1)
    pg_world.assert_holds("t", [{"_id": key, "k": key} for key in ("é", b"\xe9", "a")])
