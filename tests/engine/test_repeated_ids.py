"""A key that the source declares and does not keep unique."""

import pytest

PARTS = """
CREATE TABLE visits_a (id {0} NOT NULL PRIMARY KEY, note VARCHAR(9)) ENGINE=MyISAM; CREATE TABLE visits_b LIKE visits_a;
CREATE TABLE visits (id {0} NOT NULL PRIMARY KEY, note VARCHAR(9)) ENGINE=MRG_MyISAM UNION=(visits_a, visits_b);
INSERT INTO visits_a VALUES (1, 'private'), (7, 'private'); INSERT INTO visits_b VALUES (7, 'secret'), (9, 'secret');
"""


@pytest.mark.parametrize(("key_type", "attribute"), [("INT", ""), ("INT", 'id="objectid"'), ("CHAR(3)", "")])
def test_a_key_that_repeats_fails_the_run_by_name(world, key_type, attribute):
    world.sql(PARTS.format(key_type))
    world.map(f'<collection table="visits" {attribute}/>')
    said = world.cli("run", status=1).text
    assert 'Two rows of "visits"' in said
    assert "does not keep this table's key unique" in said
    assert "private" not in said
    assert "secret" not in said
