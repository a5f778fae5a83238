"""MariaDB's system-versioned tables."""

import pytest

PERIOD = ", s TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)"


@pytest.mark.parametrize("period", ["", PERIOD], ids=["hidden", "declared"])
def test_the_current_rows_are_carried_and_followed(world, period):
    if world.source.flavour != "mariadb":
        pytest.skip("Only MariaDB has them")
    world.sql(
        f"""CREATE TABLE rate (id INT PRIMARY KEY, v INT{period}) WITH SYSTEM VERSIONING;
            CREATE TABLE note (id INT PRIMARY KEY, rate INT UNIQUE{period}) WITH SYSTEM VERSIONING;
            INSERT INTO rate (id, v) VALUES (1, 1), (2, 1), (3, 1); UPDATE rate SET v = 2;
            INSERT INTO note (id, rate) VALUES (7, 1)"""
    )
    world.map('<collection table="rate"><embed table="note" on="rate=id"/></collection>')

    def found():
        return [
            (each["_id"], each["v"], each["note"] and each["note"]["id"]) for each in world.db.rate.find().sort("_id")
        ]

    assert '"rate" is system-versioned. Its current rows are carried, and its history is not' in world.cli("check").out
    world.run()
    assert found() == [(1, 2, 7), (2, 2, None), (3, 2, None)]
    world.sql(
        """UPDATE rate SET v = 3 WHERE id = 1; DELETE FROM rate WHERE id = 2; UPDATE rate SET id = 4 WHERE id = 3;
           UPDATE note SET rate = 4"""
    )
    world.sync()
    assert found() == [(1, 3, None), (4, 2, 7)]
    world.sql("DELETE FROM note; INSERT INTO rate (id, v) VALUES (2, 5)")
    world.sync()
    assert found() == [(1, 3, None), (2, 5, None), (4, 2, None)]
