"""Mapping files as people save and type them."""

import re

import pytest

from airflow_rdb2mongo.errors import MappingError
from airflow_rdb2mongo.mapping.reader import read_mapping
from tests.world import ROOT

CLEAN = (ROOT / "include" / "mappings" / "shop.xml").read_text()
SCHEMA = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="mapping.xsd"'


def declared(encoding):
    return CLEAN.replace("UTF-8", encoding).encode(encoding)


def read(folder, data):
    (folder / "m.xml").write_bytes(data.encode() if isinstance(data, str) else data)
    return re.sub(r"line=\d+", "", repr(read_mapping(folder / "m.xml")))


def refusal(folder, data):
    with pytest.raises(MappingError) as raised:
        read(folder, data)
    return [(mistake.line, mistake.message) for mistake in raised.value.mistakes]


SAME = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": declared("UTF-16"),
    "utf-16 that still declares utf-8": CLEAN.encode("utf-16"),
    "gbk": declared("GBK"),
    "gb2312": declared("GB2312"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "comments": CLEAN.replace(">shop<", "><!-- a -->sh<!-- b -->op<").replace("<omit", "<!-- c --><?editor x?><omit"),
    "cdata": CLEAN.replace(">shop<", "><![CDATA[shop]]><"),
    "keyword case": CLEAN.replace('"mysql"', '"MySQL"')
    .replace('"null"', '"NULL"')
    .replace("trim", "Trim")
    .replace(" desc", " DESC"),
    "element case": CLEAN.replace("ETL", "etl").replace("field", "Field").replace(" table=", " TABLE="),
    "spaces": re.sub(
        r'(table|column|type|else|on|min)="([^"]*)"', '\\1 = "\n \\2\t"', CLEAN.partition("?>")[2]
    ).replace(">shop<", ">\n shop\n<"),
    "schema location": CLEAN.replace("<ETL", f"<ETL {SCHEMA}"),
    "default namespace": CLEAN.replace("<ETL", '<ETL xmlns="urn:example"'),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_mapping(tmp_path, name):
    assert read(tmp_path, SAME[name]) == read(tmp_path, CLEAN)


def test_syntax_errors_and_misspellings_come_together(tmp_path):
    found = refusal(
        tmp_path,
        """<ETL><sdb>a</sdb><tdb>b</tdb>
           <collection table="t" where="a < 1"/>
           <collection table="u" where="a & 1"/>
           <collection tabel="v"/>
           <stable name="w"><x>c.x</x></stable><where>x < 3</where>
           </ETL>""",
    )
    assert [line for line, _ in found] == [2, 3, 4, 5]
    for (_, message), cure in zip(found, ("&lt;", "&amp;", 'Did you mean "table"', "&lt;"), strict=True):
        assert cure in message


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (CLEAN.encode("gbk"), "Save it as UTF-8"),
        ("\n" + CLEAN, "Nothing may come before"),
        (CLEAN.replace('"customers"', "“customers”"), "straight quotes"),
        (CLEAN.replace('split=";"', 'split="\\t"'), "&#9;"),
        (CLEAN.replace("max-rejects=", 'where="id > 1 -- old\n AND id != 5" max-rejects='), "/* ... */"),
        (CLEAN.replace('name="city"', 'name="name"'), "already"),
        (CLEAN[:900], "not well-formed"),
        ("", "empty"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_message_names_the_cause(tmp_path, data, phrase):
    assert phrase in refusal(tmp_path, data)[0][1]


def test_entities_and_dtds_are_never_loaded(tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    for doctype, entity in (
        (f'[<!ENTITY x SYSTEM "{tmp_path}/secret">]', "x"),
        (f'SYSTEM "{tmp_path}/secret"', "x"),
        (f'[<!ENTITY e0 "ha">{laughs}]', "e12"),
    ):
        [(_, message)] = refusal(tmp_path, f"<!DOCTYPE ETL {doctype}><ETL><sdb>&{entity};</sdb></ETL>")
        assert "DOCTYPE" in message


@pytest.mark.parametrize(
    ("depth", "padding", "phrase"), [(21, 0, "20 deep"), (5000, 0, "20 deep"), (0, 17 << 20, "16 MiB")]
)
def test_limits(tmp_path, depth, padding, phrase):
    nested = '<embed table="t">' * depth + " " * padding + "</embed>" * depth
    assert (
        phrase
        in refusal(tmp_path, f'<ETL><sdb>a</sdb><tdb>b</tdb><collection table="t">{nested}</collection></ETL>')[0][1]
    )
