"""A unique `<index>` treats NULL as SQL does."""

import pytest
from pymongo.errors import DuplicateKeyError


def test_nulls_never_clash_and_queries_use_an_index(world):
    world.sql(
        """CREATE TABLE t (id INT PRIMARY KEY, code INT NOT NULL, email VARCHAR(9), phone BIGINT, a INT,
                           b DECIMAL(4, 1), day DATE NOT NULL, token BINARY(2));
           INSERT INTO t VALUES (1, 1, 'x', 1, 1, 1, '2020-01-01', 'ab'),
                                (2, 2, NULL, NULL, 1, NULL, '0000-00-00', NULL),
                                (3, 3, NULL, NULL, 1, NULL, '0000-00-00', NULL);
           CREATE TABLE c (id INT PRIMARY KEY, t INT, KEY (t)); INSERT INTO c VALUES (7, 1)"""
    )
    keys = ("code", "email", "phone", "a, b", "day", "token", "c.id", "ids")
    indexes = "".join(f'<index keys="{key}" unique="true"/>' for key in keys)
    world.map(
        f"""<collection table="t"><field name="phone" nulls="omit"/>{indexes}<index keys="email"/>
            <embed table="c" on="t=id"/><ref name="ids" table="c" on="t=id"/></collection>"""
    )
    world.assert_matches_oracle(world.run())
    assert [name for name in world.db.t.index_information() if "code" in name] == ["code_1_unique"]
    first = world.db.t.find_one(1)
    for names in (["email"], ["phone"], ["a", "b"], ["day"], ["token"], ["ids"], ["c"]):
        with pytest.raises(DuplicateKeyError):
            world.db.t.insert_one({"code": 9} | {name: first[name] for name in names})
    for query in ({"email": "x"}, {"phone": 1}, {"a": 1, "b": 1}, {"c.id": 7}, {"code": 1}):
        stats = world.db.t.find(query).explain()["executionStats"]
        assert (stats["nReturned"], stats["totalKeysExamined"], stats["totalDocsExamined"]) == (1, 1, 1), query
    assert world.run().writes == (0, 0, 0)
