"""The list of set-aside rows follows the changes, also in a collection too large to be counted after each sync."""

from airflow_rdb2mongo.jobs.sync import rescan


def test_rejects_and_orphans_come_and_go(each_world, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    world = each_world
    world.sql(
        """CREATE TABLE p (k VARCHAR(5) PRIMARY KEY, v INT);
           CREATE TABLE c (id INT PRIMARY KEY, k CHAR(5) CHARACTER SET latin1, v INT, KEY (k));
           INSERT INTO p VALUES ('a', 1), ('b', 1), ('z', -1);
           INSERT INTO c VALUES (1, 'A', 1), (2, 'b', -1), (3, 'b', 1)"""
    )
    check = '<field name="v"><check min="0"/></field>'
    world.map(f'<collection table="p" max-rejects="100%">{check}<embed table="c" on="k">{check}</embed></collection>')
    world.run()
    for change, listed in [
        ("DELETE FROM p WHERE k = 'z'; DELETE FROM c WHERE id = 2", []),
        ("INSERT INTO c VALUES (4, 'none', 1), (5, NULL, 1)", [4, 5]),
        ("DELETE FROM p WHERE k = 'a'; UPDATE c SET k = 'b' WHERE id = 4; UPDATE c SET id = 6 WHERE id = 5", [1, 6]),
        ("UPDATE p SET k = 'a'", [3, 4, 6]),
    ]:
        world.sql(change)
        world.sync()
        assert sorted(row["key"]["id"] for row in world.kept()) == listed
    world.assert_matches_oracle(world.sync("--recount"))


def test_a_recount_unlists_the_mended_values_of_a_lookup(world):
    world.sql(
        """CREATE TABLE line (id INT PRIMARY KEY, product_id INT); CREATE TABLE maker (id INT PRIMARY KEY);
           CREATE TABLE product (id INT PRIMARY KEY, maker_id INT, price INT);
           INSERT INTO line VALUES (1, 1), (2, 2); INSERT INTO product VALUES (1, 7, -1), (2, 8, -2)"""
    )
    world.map(
        """<collection table="line"><embed table="product" on="id=product_id">
             <field name="maker_id" refers="maker"/><field name="price"><check min="0" else="null"/></field>
           </embed></collection><collection table="maker"/>"""
    )
    world.run()
    world.sql("INSERT INTO maker VALUES (7); UPDATE product SET price = 1 WHERE id = 1")
    world.sync()
    assert [[row["original"] for row in world.kept(kind)] for kind in ("dangling", "replaced")] == [[8], [-2]]
