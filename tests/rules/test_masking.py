"""What a <python> function masks is nowhere in the clear: not in the ledger, the report or a dry run."""

import json

import pytest

MASK = """
def mask(frame):
    return frame.assign(**{name: "***" for name in ("email", "phone", "note") if name in frame})
"""
RULES = """<field name="phone" clean="trim"/><field name="age" type="int"/><field name="note" type="int" else="null"/>
           <python call="masks:mask"/>"""


@pytest.fixture
def people(world):
    (world.folder / "masks.py").write_text(MASK)
    world.sql(
        """CREATE TABLE everyone (id INT NOT NULL, email VARCHAR(30) NOT NULL, phone VARCHAR(30), age TEXT, note TEXT);
           INSERT INTO everyone VALUES (1, 'secret1', ' secret2', '30', 'secret3'),
               (2, 'secret4', 'secret5', 'secret6', 1), (3, 'secret7', 'secret8', '41', 2)"""
    )
    return world


def assert_nothing_shows(world):
    said = world.cli("check", "--data").text + world.run("--chunk-rows", 1).text
    said += world.cli("report", "-o", world.folder / "page.html").text + (world.folder / "page.html").read_text()
    assert "secret" not in said
    for name in world.db.list_collection_names():
        assert b"secret" not in b"".join(world.stored(name)), name
    return [json.loads(line) for line in world.cli("rejects").out.splitlines()]


@pytest.mark.parametrize(
    ("keys", "attributes", "key", "warning"),
    [
        ("(PRIMARY KEY (id), KEY (phone))", 'chunk-by="phone"', {"id": 2}, "chunk-by is passed over"),
        ("(PRIMARY KEY (email))", 'id="objectid"', {}, "may be masking the indexed columns"),
        ("(PRIMARY KEY (email))", 'id="id"', {"id": 2}, "may be masking the indexed columns"),
        ("", "", {}, "has no index"),
    ],
)
def test_only_keys_are_kept_of_a_table_with_a_function(people, keys, attributes, key, warning):
    people.sql(f"CREATE TABLE person {keys} SELECT * FROM everyone")
    people.map(f'<collection table="person" {attributes}>{RULES}</collection>')
    listed = {row["kind"]: row for row in assert_nothing_shows(people)}
    assert (listed["set aside"]["key"], listed["set aside"]["row"]) == (key, key)
    assert listed["replaced"]["field"] == "note" and "original" not in listed["replaced"]
    assert people.db.person.count_documents({"email": "***"}) == 2
    assert warning in people.cli("check").text


def test_rows_that_are_joined_on_a_masked_value_do_not_give_it_away(people):
    people.sql(
        """CREATE TABLE person (PRIMARY KEY (id), UNIQUE (email)) SELECT * FROM everyone;
           CREATE TABLE login (id INT PRIMARY KEY, who VARCHAR(30), city TEXT, KEY (who));
           CREATE TABLE alias (email VARCHAR(30) PRIMARY KEY, person INT, KEY (person));
           INSERT INTO login VALUES (1, 'secret4', 'Oslo'), (2, 'secret9', 'Rome');
           INSERT INTO alias VALUES ('secretA', 1), ('secretB', 2)"""
    )
    people.map(
        f"""<collection table="person" max-rejects="100%">{RULES}<embed table="login" on="who=email"/>
              <embed table="alias" on="person=id"><python call="masks:mask"/></embed></collection>"""
    )
    rows = [row["row"] for row in assert_nothing_shows(people) if row["table"] != "person"]
    assert sorted(rows, key=str) == [{"id": 1, "city": "Oslo"}, {"id": 2, "city": "Rome"}, {"person": 2}]


def test_other_tables_are_not_cut_on_a_masked_value(people):
    people.sql(
        """CREATE TABLE person (PRIMARY KEY (email), KEY (id)) SELECT * FROM everyone;
           CREATE TABLE login (who VARCHAR(30), n INT, PRIMARY KEY (who, n)) SELECT email AS who, 1 AS n FROM everyone;
           CREATE TABLE team (id INT PRIMARY KEY) SELECT id FROM everyone"""
    )
    people.map(
        f"""<collection table="person" id="objectid" max-rejects="100%">{RULES}
              <embed table="login" on="who=email"><field name="who" clean="upper"/></embed></collection>
            <collection table="team"><ref table="person" on="id=id"/></collection>"""
    )
    assert_nothing_shows(people)
    assert people.cli("status", "--json").accounts["person/login"]["migrated"] == 2
