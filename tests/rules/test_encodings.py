"""Columns whose bytes are in another encoding than they declare."""

import pyarrow as pa
import pytest

from airflow_rdb2mongo.columns import charsets
from airflow_rdb2mongo.columns.schema import Column, Kind
from tests.world import PostgresWorld


def stored_as(charset, text, encoding="utf-8"):
    return f"_{charset} X'{text.encode(encoding).hex()}'"


def test_stored_bytes_are_read_in_the_fields_encoding(each_world):
    # The UTF-8 of "ā" ends in 0x81, which Windows-1252 lacks; that of "И" in 0x98, which cp1251 lacks.
    each_world.sql(
        f"""CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(20) CHARSET latin1, ru TEXT CHARSET cp1251, data BLOB,
                tags SET('a', 'Ã©') CHARSET latin1);
            INSERT INTO t VALUES
              (1, {stored_as("latin1", " 张三 ā€")}, {stored_as("cp1251", "Иван")}, X'd6d0', 'a,Ã©'),
              (2, {stored_as("latin1", "café €", "cp1252")}, {stored_as("cp1251", "Пётр")}, X'ff', ''),
              (3, NULL, '', NULL, NULL)"""
    )
    each_world.map(
        """<collection table="t">
             <field name="name" encoding="UTF-8, latin1" clean="trim"/>
             <field name="strict" from="name" encoding="utf-8" else="default" default="?"/>
             <field name="ru" encoding="utf8mb4"/>
             <field name="data" encoding="gbk" else="null"/>
             <field name="tags" encoding="utf-8"/>
             <field name="first" from="name" split=" " part="1"/>
           </collection>
           <collection name="strict" table="t"><field name="name" encoding="utf-8"/></collection>"""
    )
    outcome = each_world.run()
    names = ("_id", "id", "name", "strict", "ru", "data", "tags", "first")
    rows = [
        (1, 1, "张三 ā€", " 张三 ā€", "Иван", "中", ["a", "é"], "张三"),
        (2, 2, "café €", "?", "Пётр", None, [], "café"),
        (3, 3, None, None, "", None, None, None),
    ]
    each_world.assert_holds("t", [dict(zip(names, row, strict=True)) for row in rows])
    assert "read as latin1" in str(outcome.accounts["t"])
    assert each_world.db.strict.distinct("_id") == [1, 3]
    [aside] = each_world.kept()
    assert 'encoding="utf-8"' in aside["reason"]


def test_an_encoding_that_cannot_apply_is_a_mistake(world):
    world.sql("CREATE TABLE t (id INT PRIMARY KEY, a TEXT, b TEXT CHARSET sjis, c TEXT)")
    world.map(
        """<collection table="t"><field name="id" encoding="utf-8"/><field name="a" encoding="utf-9"/>
           <field name="b" encoding="utf-8"/><field name="c" encoding="base64"/>
           <field name="d" merge="{a}" encoding="utf-8"/></collection>"""
    )
    said = world.cli("check", status=2).text
    for phrase in ("not to INT", '"utf-9" is no known', '"base64" is no known', "of sjis text", "the column itself"):
        assert phrase in said


def test_our_character_tables_are_the_servers(each_world):
    each_world.numbers(256)
    with each_world.source.connect(database=each_world.name) as connection, connection.cursor() as cursor:
        cursor.execute("SET sql_mode = ''")
        cursor.execute("SHOW CHARACTER SET")
        known = {name: longest for name, _, _, longest in cursor.fetchall() if name in charsets.CODECS}
        assert len(known) > 20
        for name, longest in known.items():
            every = "SELECT CHAR(n - 1) AS b FROM numbers"
            if longest > 1:
                every += " UNION ALL SELECT CHAR(x.n - 1, y.n - 1) FROM numbers x, numbers y WHERE x.n > 128"
            text = f"CONVERT(CONVERT(b USING {name}) USING utf8mb4)"
            cursor.execute(
                f"SELECT b, {text} FROM ({every}) AS every WHERE CAST(CONVERT({text} USING {name}) AS BINARY) = b"
            )
            stored, sent = zip(*cursor.fetchall(), strict=True)
            column = Column("c", Kind.TEXT, "text", charset=name)
            assert charsets.stored_bytes(column, pa.array(sent, pa.large_string())).to_pylist() == list(stored), name


@pytest.mark.parametrize(
    ("charset", "garbled", "sound", "rule", "cure"),
    [
        ("latin1", 2, 0, "", 'encoding="utf-8"/>'),
        ("latin1", 1, 99, "", 'encoding="utf-8, latin1"/>'),
        ("latin1", 0, 3, "", None),
        ("latin1", 2, 0, '<field name="name" encoding="utf-8"/>', None),
        ("latin1", 2, 0, '<omit column="name"/>', None),
        ("cp1251", 1, 18, "", 'encoding="utf-8, cp1251"/>'),
        ("cp1251", 1, 19, "", None),
        ("utf8mb4", 2, 0, "", None),
    ],
)
def test_a_column_that_holds_utf8_is_found(world, charset, garbled, sound, rule, cure):
    values = [stored_as(charset, "Иван")] * garbled + [f"_{charset} X'61e9'"] * sound + ["'plain'", "NULL"]
    world.sql(
        f"""CREATE TABLE t (id SERIAL, name VARCHAR(20) CHARSET {charset});
            INSERT INTO t (name) VALUES ({"), (".join(values)})"""
    )
    world.map(f'<collection table="t">{rule}</collection>')
    warnings = world.cli("check", "--data", "--json").json["warnings"]
    if cure:
        [warning] = warnings
        assert f"t.name is declared {charset}, but {garbled} of its {garbled + sound} " in warning
        assert warning.endswith(f'<field name="name" {cure}')
    else:
        assert warnings == []


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252", "SQL_ASCII"])
def test_on_postgresql_the_stored_bytes_are_in_the_databases_encoding(postgres, mongo, tmp_path, encoding):
    class Legacy(PostgresWorld):
        charset = f"ENCODING '{encoding}' TEMPLATE template0 LOCALE 'C'"

    def escaped(stored):
        return "E'" + "".join(f"\\x{byte:02x}" for byte in stored) + "'"

    with Legacy(postgres, mongo, tmp_path) as world:
        stored = ["Zoë €".encode(), "ā".encode(), b"caf\xe9"]
        rows = ", ".join(f"({n}, {escaped(value)})" for n, value in enumerate(stored))
        world.sql(f"CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES {rows}")
        world.map('<collection table="t"><field name="name" encoding="utf-8, latin1"/></collection>')
        world.run()
        world.assert_holds("t", [{"_id": n, "id": n, "name": name} for n, name in enumerate(["Zoë €", "ā", "café"])])
