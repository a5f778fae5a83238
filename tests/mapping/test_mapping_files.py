"""Reading mapping files, and the XSD."""

from importlib.resources import files

import pytest
from lxml import etree

from airflow_rdb2mongo.errors import MappingError
from airflow_rdb2mongo.mapping import vocabulary
from airflow_rdb2mongo.mapping.reader import read_mapping
from tests.world import ROOT

XSD = etree.fromstring((files("airflow_rdb2mongo.mapping") / "mapping.xsd").read_bytes())
XS = {"xs": "http://www.w3.org/2001/XMLSchema"}


def mistakes(folder, body):
    (folder / "m.xml").write_text(f"<ETL><sdb>a</sdb><tdb>b</tdb>\n{body}</ETL>")
    with pytest.raises(MappingError) as raised:
        read_mapping(folder / "m.xml")
    return str(raised.value)


@pytest.mark.parametrize(
    "path", [*ROOT.glob("include/mappings/*.xml"), *ROOT.glob("tests/cases/*/mapping.xml")], ids=lambda p: p.parent.name
)
def test_the_xsd_accepts_our_mappings(path):
    etree.XMLSchema(XSD).assertValid(etree.parse(path))


def test_the_xsd_has_the_readers_attributes():
    def attributes(definition):
        found = set(definition.xpath(".//xs:attribute/@name", namespaces=XS))
        for group in definition.xpath(".//xs:attributeGroup/@ref", namespaces=XS):
            found |= attributes(XSD.find(f"xs:attributeGroup[@name='{group}']", XS))
        return found

    declared = {tag.get("name"): attributes(tag) for tag in XSD.xpath("xs:complexType | xs:element", namespaces=XS)}
    assert declared == {tag: set(names) for tag, names in vocabulary.ATTRIBUTES.items() if names}


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ('<sync every="60"/>', "a time such as 30s"),
        ('<sync every="1s"/>', "sync --follow"),
        ('<window start="1am" end="06:00"/>', "24-hour clock"),
        ('<window start="00:00" end="24:00"/>', "the same time"),
        ('<collection table="t"><shard hashed="true"/></collection>', "<shard> needs key="),
        ('<collection table="t"><shard key="a"/><shard key="b"/></collection>', "For a compound key"),
        ('<collection table="t"><embed table="u"><shard key="a"/></embed></collection>', "cannot hold <shard>"),
        ('<collection table="t" group-by="a" id="objectid"/>', "Remove id="),
        ('<collection table="t" group-by="a" chunk-by="b"/>', "Remove chunk-by="),
        ('<collection table="t"><embeb table="u"/></collection>', 'Did you mean "embed"?'),
        ('<collection table="t"><embed table="u" as="list"/></collection>', "one of array, object, merge"),
        ('<collection table="t"><embed table="u" limit="0"/></collection>', "whole number from 1"),
        ('<collection table="t"><ref table="u"><omit column="a"/></ref></collection>', "<ref> cannot hold <omit>"),
        ('<collection table="t"><field name="a" clean="trimm"/></collection>', 'Did you mean "trim"?'),
        (
            '<collection table="t"><field name="a"><check min="1" else="default"/></field></collection>',
            "needs default=",
        ),
        (
            '<collection table="t"><field name="a"><check regex="x" else="clamp"/></field></collection>',
            "only min and max",
        ),
        ('<collection table="t">id > 1</collection>', "loose text"),
        ('<collection table="t"/><collection table="t"/>', "already mapped"),
        ('<collection table="t" name="_rdb2mongo_rows"/>', "cannot be named"),
        ('<stable name="a"><x>c.x</x></stable><stable name="b"/><where>b.y > 1</where>', 'Nothing joins "b"'),
        ('<collection table="t" max-rejects="lots"/>', "number of rows"),
        ("<collection/>", "needs table="),
        ('<stable name="a"><x>nodot</x></stable>', "collection.field"),
        ('<stable name="a"><x>c.x</x></stable><stable name="b"><y>c.y</y></stable>', 'Nothing joins "b" to "a"'),
        (
            '<stable name="a"><x>c.x</x></stable><stable name="b"/><where>a.x = b.x and a.y > b.y</where>',
            "must be a join",
        ),
        ('<stable name="a"><x>c.x</x></stable><stable name="b"/><where>a.x = = </where>', "not an SQL condition"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, body, phrase):
    assert any(":2: " in line and phrase in line for line in mistakes(tmp_path, body).splitlines())
