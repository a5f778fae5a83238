"""Seeded random changes run through the load and the sync, which are killed at random, and end equal to the oracle."""

import os
import random
import subprocess
import sys
import threading
import time

import MySQLdb
import pytest

from airflow_rdb2mongo.engine import chunking
from airflow_rdb2mongo.jobs.sync import change_feed, changed_rows, entry_cache, rebuild, rescan, syncer
from tests.jobs.sync.test_sync import ORDERS, SHOP
from tests.random_world import RandomTable
from tests.weather import Weather
from tests.world import wait_for

VISITS = """
CREATE TABLE visit (id VARCHAR(9) NOT NULL, at DATETIME, v INT, KEY (at));
INSERT INTO visit SELECT CONCAT('v', n), TIMESTAMP '2024-01-01 00:00:00' + INTERVAL n DAY, n FROM numbers WHERE n <= 20;
"""
DUPLICATE_KEY, NO_PARENT = 1062, 1452
NEVER_RECOUNTING = """
import sys
from airflow_rdb2mongo.cli.main import main
from airflow_rdb2mongo.jobs.sync import rescan
rescan.SMALL_ROWS = -1
sys.exit(main())
"""


def open_shop(world, rng):
    """Gives a function that makes one random change."""
    world.numbers(60)
    world.sql(SHOP + "ALTER TABLE orders ADD UNIQUE (code);" + VISITS)
    world.map(ORDERS + '<collection table="visit" id="id" chunk-by="at"/>')

    def statement():
        order, other, line, note, visit = (rng.randint(1, most) for most in (40, 40, 70, 25, 25))
        product, fresh = rng.randint(1, 4), rng.randrange(10**8)
        at = rng.choice(["NULL", *(f"'2024-01-{day:02}'" for day in range(1, 30, 4))])
        code = rng.choice([f"'c{other}'", f"'n{fresh}'", f"'{other % 10}'"])
        return rng.choice(
            [
                f"INSERT INTO orders VALUES ({order}, 'open', {code})",
                f"INSERT IGNORE INTO orders SELECT n + {order}, 'open', CONCAT('{fresh}', n) FROM numbers LIMIT 12",
                f"UPDATE orders SET code = {code} WHERE id = {order}",
                f"UPDATE orders SET code = NULL WHERE code = 'c{other}';"
                f"UPDATE orders SET code = 'c{other}' WHERE id = {order};"
                "UPDATE orders SET code = CONCAT('s', id, '-', " + f"{fresh % 10**5}) WHERE code IS NULL",
                f"UPDATE orders SET state = IF(state = 'draft', 'open', 'draft') WHERE id % 9 = {order % 9}",
                f"UPDATE orders SET id = {other} WHERE id = {order}",
                f"DELETE FROM orders WHERE id = {order}",
                f"REPLACE INTO line VALUES ({line}, {rng.choice([order, 'NULL'])}, {product}, {rng.randrange(3)})",
                f"UPDATE line SET order_id = {order} WHERE id = {line}",
                f"UPDATE line SET quantity = {rng.randrange(3)} WHERE order_id = {order}",
                f"DELETE FROM line WHERE order_id = {order}",
                f"REPLACE INTO note VALUES ({note}, {line}, '{fresh}')",
                f"DELETE FROM note WHERE id = {note}",
                f"REPLACE INTO product VALUES ({product}, {rng.choice([fresh, 'NULL'])})",
                f"DELETE FROM product WHERE id = {product}",
                f"UPDATE visit SET at = {at}, v = {fresh} WHERE id = 'v{visit}'",
                f"DELETE FROM visit WHERE id = 'v{visit}'; INSERT INTO visit VALUES ('v{visit}', {at}, {fresh})",
                f"DELETE FROM visit WHERE id = 'v{visit}'",
            ]
        )

    def change():
        statements = ";".join(statement() for _ in range(rng.randint(1, 3)))
        try:
            world.sql(f"BEGIN; {statements}; {'ROLLBACK' if rng.random() < 0.1 else 'COMMIT'}")
        except MySQLdb.IntegrityError as error:
            assert error.args[0] in (DUPLICATE_KEY, NO_PARENT)

    return change


def open_random_schema(world, rng):
    while not (root := RandomTable(rng, "t", depth=0)).keyed:
        pass
    world.sql(root.create() + root.fill())
    world.map(root.xml(), sdb='timezone="America/New_York"')
    tables = [root]
    for table in tables:
        tables += table.children
    return lambda: world.sql(rng.choice(tables).churn(deep=False))


def endure(weather, arguments, steps):
    for _ in range(weather.rng.randint(1, 4)):
        weather.change()
    if outcome := weather.endure(arguments, steps):
        assert "Comparing all" not in outcome.text and outcome.status in (0, 1, 3), outcome.text


def assert_converges(world):
    """The documents come first, as a recount would mend them."""
    world.sync()
    world.assert_documents_match_oracle()
    world.assert_matches_oracle(world.sync("--recount"))
    world.cli("verify")
    assert not any(
        each[verb] for each in world.run().json["collections"] for verb in ("inserted", "updated", "deleted")
    )


@pytest.mark.parametrize("seed", os.environ.get("RDB2MONGO_TEST_SEEDS", "3 7").split())
@pytest.mark.parametrize("open_schema", [open_shop, open_random_schema])
def test_changes_and_kills_at_every_step(each_world, monkeypatch, open_schema, seed):
    world, rng = each_world, random.Random(int(seed))
    weather = Weather(monkeypatch, rng, open_schema(world, rng))
    monkeypatch.setattr(rescan, "SMALL_ROWS", -1)
    monkeypatch.setattr(change_feed, "CHANGES_A_ROUND", rng.choice([11, 1000]))
    monkeypatch.setattr(entry_cache, "FOLD_AT", rng.choice([15, 50, 1000]))
    for modules, name, values in [
        ((syncer, chunking), "MAX_ROWS", [4, 1000]),
        ((changed_rows, rebuild), "VALUES_A_QUERY", [5, 99]),
    ]:
        value = rng.choice(values)
        for module in modules:
            monkeypatch.setattr(module, name, value)
    load = world.arguments("run", "--chunk-rows", rng.choice([4, 9]))
    endure(weather, load, rng.randrange(10, 60))
    endure(weather, world.arguments("sync"), rng.choice([None, rng.randrange(30)]))
    endure(weather, load, None)
    for _ in range(3):
        endure(weather, world.arguments("sync"), rng.choice([None, rng.randrange(15), rng.randrange(40)]))
    assert_converges(world)


def test_processes_that_take_turns_and_are_killed(each_world, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", -1)
    world, rng, ended = each_world, random.Random(0), threading.Event()
    change, log = open_shop(world, random.Random(1)), world.folder / "log"

    def write():
        while not ended.wait(0.1):
            change()

    def start(*arguments):
        with log.open("a") as output:
            command = [sys.executable, "-c", NEVER_RECOUNTING, *world.arguments(*arguments)]
            started.append(subprocess.Popen(command, stdout=output, stderr=output))
        return started[-1]

    def kill_soon(process):
        time.sleep(rng.random())
        process.kill()
        process.wait()

    started, writer = [], threading.Thread(target=write)
    writer.start()
    try:
        loading = start("run", "--chunk-rows", 4)
        wait_for(lambda: world.db.orders.count_documents({}))
        kill_soon(loading)
        following = start("sync", "--follow")
        wait_for(lambda: "Following" in log.read_text())
        assert start("run", "--chunk-rows", 4).wait(60) in (0, 1)
        wait_for(lambda: log.read_text().count("Following") > 1)
        kill_soon(following)
        assert writer.is_alive()
    finally:
        ended.set()
        writer.join()
        for process in started:
            process.kill()
            process.wait()
    assert "Comparing all" not in log.read_text() and "Traceback" not in log.read_text(), log.read_text()
    assert_converges(world)
