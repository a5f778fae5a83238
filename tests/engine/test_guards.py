"""The guard on deletes and `max-rejects` hold for every table, in a run, a sync and the DAG's tasks alike."""

import pytest

from airflow_rdb2mongo.jobs.sync import rescan
from tests.jobs.run.test_batches import BUILD, Tasks
from tests.variants import slow_except

RULE = '<field name="q"><check min="0"/></field>'


@pytest.fixture(params=slow_except(["run", "sync by key", "sync that recounts"], "run", "sync by key"))
def apply(request, shop, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0 if request.param == "sync by key" else 20_000)
    return lambda *flags, status=0: shop.cli(request.param.split()[0], *flags, status=status)


@pytest.fixture
def shop(world):
    """1,500 lines, five to an order, and each with one of three products."""
    world.numbers(1500)
    world.sql(
        """CREATE TABLE o (id INT PRIMARY KEY, q INT); CREATE TABLE product (id INT PRIMARY KEY);
           CREATE TABLE line (id INT PRIMARY KEY, o INT, product INT, q INT, KEY (o), KEY (product));
           INSERT INTO o SELECT n, 1 FROM numbers WHERE n <= 300"""
    )
    restore(world)
    map_shop(world)
    world.run("--chunk-rows", 100)
    return world


def map_shop(world, limit="20"):
    world.map(
        f"""<collection table="o" max-rejects="{limit}">{RULE}
              <embed table="line" on="o=id">{RULE}<embed name="p" table="product" on="id=product"/></embed>
            </collection>"""
    )


def restore(world):
    world.sql(
        """INSERT IGNORE INTO line SELECT n, (n + 4) DIV 5, 1 + n % 3, 1 FROM numbers;
           INSERT IGNORE INTO product VALUES (1), (2), (3)"""
    )


def lines(world):
    return [line for document in world.db.o.find() for line in document["line"]]


def test_an_emptied_table_leaves_the_documents_and_a_rerun_keeps_no_damage(shop, apply):
    for damage, table in [("TRUNCATE line", "line"), ("DELETE FROM line", "line"), ("DELETE FROM product", "product")]:
        shop.sql(f"DELETE FROM line WHERE id <= 5; {damage}")
        for _ in range(2):
            said = apply(status=1).text
            assert f'1,500 of their 1,500 rows of "{table}"' in said or table == "product"
            assert f'rows of "{table}"' in said and "--allow-deletes" in said
            assert sum(bool(line["p"]) for line in lines(shop)) >= 1350
        restore(shop)
        apply()
        shop.assert_documents_match_oracle()


def test_the_allowed_share_and_one_row_more(shop, apply):
    shop.sql("DELETE FROM line WHERE id % 10 = 0 OR id = 1")
    assert "151 of their 1,500" in apply(status=1).text
    assert len(lines(shop)) >= 1350
    shop.sql("INSERT INTO line VALUES (1, 1, 1, 1)")
    apply()
    assert len(lines(shop)) == 1350
    shop.sql("DELETE FROM line WHERE id > 700")
    apply(status=1)
    apply("--allow-deletes")
    shop.sql("DELETE FROM line WHERE id > 600")
    apply()
    shop.assert_documents_match_oracle()


def test_rows_that_go_to_other_documents_are_not_lost(shop, apply):
    shop.sql("UPDATE line SET o = 300 - o % 50 WHERE o <= 200")
    apply()
    shop.assert_documents_match_oracle()


@pytest.mark.parametrize("small", [0, 20_000])
@pytest.mark.parametrize(("table", "step", "least"), [("line", 70, 1350), ("o", 45, 200)])
def test_syncs_add_their_deletes_up_until_a_run_ends(shop, monkeypatch, small, table, step, least):
    monkeypatch.setattr(rescan, "SMALL_ROWS", small)
    if table == "o":
        shop.map('<collection table="o"/>')
        shop.run()
    for turn, status in enumerate([0, 0, 1], 1):
        shop.sql(f"DELETE FROM {table} WHERE id <= {turn * step}")
        said = shop.cli("sync", status=status).text
    assert f"{2 * step} were" in said
    assert (len(lines(shop)) if table == "line" else shop.db.o.count_documents({})) >= least
    shop.run(status=1)


def test_rows_that_come_and_go_never_add_up(shop, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    for turn in range(1, 4):
        shop.sql(
            f"""DELETE FROM line WHERE o <= {turn * 60} AND id % 5 = 0; DELETE FROM o WHERE id > 999;
                INSERT INTO line SELECT n + {turn * 2000}, n, 1, 1 FROM numbers WHERE n <= 60;
                INSERT INTO o SELECT n + {turn * 1000}, 1 FROM numbers WHERE n <= 70"""
        )
        shop.sync()
    shop.assert_documents_match_oracle()


@pytest.mark.parametrize("damage", ["TRUNCATE line; DELETE FROM o WHERE id > 150", "DELETE FROM o WHERE id % 9 = 0"])
def test_a_long_pass_that_a_guard_stopped_starts_again_from_the_top(shop, monkeypatch, damage):
    monkeypatch.setattr("airflow_rdb2mongo.engine.passes.RESTART_UP_TO_CHUNKS", 1)
    shop.sql(damage)
    shop.run(status=1)
    shop.sql("INSERT IGNORE INTO o SELECT n, 1 FROM numbers WHERE n <= 300; UPDATE o SET q = 2")
    restore(shop)
    outcome = shop.run()
    assert not outcome.collection["chunks_carried_over"]
    shop.assert_matches_oracle(outcome)


def test_tasks_share_one_allowance(shop):
    shop.sql("DELETE FROM line WHERE id % 5 = 0")
    tasks = Tasks(shop)
    for chunk in tasks.planned["chunks"]:
        tasks.run(tasks.planned | {"chunks": [chunk]}, *BUILD, "load", "verify")
    with pytest.raises(AssertionError):
        tasks.finish()
    assert len(lines(shop)) == 1400


@pytest.mark.parametrize(
    ("table", "change"),
    [
        ("o", "UPDATE o SET q = -1"),
        pytest.param("line", "UPDATE line SET q = -1", marks=pytest.mark.slow),
        ("line", "UPDATE line SET o = 0"),
    ],
)
def test_max_rejects_adds_up_and_stops_before_the_write(shop, apply, table, change):
    limit = 4 if table == "o" else 20  # An order takes its five lines with it.
    for most in (limit // 2, limit):
        shop.sql(f"{change} WHERE id <= {most}")
        apply()
    before = shop.stored("o")
    shop.sql(f"{change} WHERE id <= {limit + 1}")
    assert "Too many rows" in apply(status=1).text
    assert shop.stored("o") == before or "o = 0" in change
    map_shop(shop, "25")
    apply()
    shop.assert_documents_match_oracle()


def test_a_validator_sets_documents_aside(shop, apply):
    shop.db.command("collMod", "o", validator={"$jsonSchema": {"properties": {"q": {"bsonType": "int"}}}})
    shop.sql("INSERT INTO o VALUES (301, NULL), (302, 1)")
    apply()
    assert [(row["key"], row["reason"]) for row in shop.kept()] == [({"id": 301}, "q fails the collection's validator")]
    assert shop.db.o.distinct("_id", {"_id": {"$gt": 300}}) == [302]
    shop.cli("verify")
    shop.sql("UPDATE o SET q = 1")
    apply()
    assert shop.kept() == []
    shop.assert_documents_match_oracle()


def test_rows_that_the_last_sync_added_are_guarded(world, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    world.numbers(500)
    world.sql("CREATE TABLE line (id INT PRIMARY KEY, o INT, KEY (o))")
    world.map('<collection table="numbers" name="o"><embed table="line" on="o=n"/></collection>')
    world.run()
    world.sql("INSERT INTO line SELECT n, n FROM numbers")
    world.sync()
    world.sql("TRUNCATE line")
    assert "500 of their 500" in world.cli("sync", status=1).text
    assert len(lines(world)) >= 400


def test_rows_that_a_failed_first_run_loaded_are_guarded(shop):
    shop.db.o.drop()
    shop.sql("UPDATE o SET q = -1 WHERE id > 250")
    assert "max-rejects" in shop.run("--chunk-rows", 100, status=1).text
    shop.sql("UPDATE o SET q = 1; TRUNCATE line")
    assert "1,000 of their 1,000" in shop.run(status=1).text
    assert len(lines(shop)) >= 900
