"""Random hostile workloads against the two promises alone: every row is in a document or listed, and exit 0 is equal.

The oracle here knows nothing of the product's policies: when it must stop, or what it calls a row that it left out.
"""

import json

import pymysql
import pytest
from hypothesis import given, note

from tests.interference import Interference
from tests.properties import choices, example_world, examples

ACCOUNTS, ITEMS = 40, 90
# The product's thresholds, each with values on both sides of these tables' sizes.
THRESHOLDS = {
    "jobs.sync.rescan.SMALL_ROWS": [20_000, -1],
    "jobs.sync.change_feed.CHANGES_A_ROUND": [1000, 7],
    "jobs.sync.entry_cache.FOLD_AT": [1000, 15],
    "jobs.sync.entry_cache.CACHED_ENTRIES": [1000, 5],
    "jobs.sync.syncer.MAX_ROWS": [1000, 4],
    "jobs.sync.rebuild.VALUES_A_QUERY": [99, 5],
    "jobs.sync.changed_rows.VALUES_A_QUERY": [99, 2],
    "jobs.sync.changed_rows.MAX_FOUND": [1000, 30],
    "engine.guards.deletes.FREE_ROWS": [100, 8],
    "engine.reconciler.moves.IDS_A_SCAN": [1000, 3],
    "engine.reconciler.moves.MAX_ROWS": [1000, 2],
    "engine.reconciler.swaps.STEPS_A_REQUEST": [1000, 2],
    "engine.passes.RESTART_UP_TO_CHUNKS": [100, 1],
    "phases.extract.MAX_BYTES": [2**20, 2500],
    "targets.mongo.documents.BATCH_COUNT": [1000, 3],
}


class Bank:
    """`n` names an account for good. Its `code` may be its `_id`, and its `seat` may be under a unique index."""

    def __init__(self, world, rng):
        self.world, self.rng, self.next = world, rng, 1000
        key = rng.choice(["PRIMARY KEY (n)", "PRIMARY KEY (n), KEY (code)", "KEY (v)"])
        id_rule = rng.choice(['id="code"', 'id="n"', *(['id="objectid"', ""] if "PRIMARY" in key else [])])
        self.index = rng.choice(["ours", "theirs", None])
        world.numbers(ITEMS)
        world.sql(
            f"""CREATE TABLE account (
                  n INT NOT NULL, code CHAR(8) NOT NULL, seat INT, due INT, v INT, KEY (due), {key});
                CREATE TABLE item (id INT PRIMARY KEY, account INT, v INT, KEY (account));
                INSERT INTO account SELECT n, CONCAT('c', n), n, n, 1 FROM numbers WHERE n <= {ACCOUNTS};"""
        )
        self.restore()
        rule = '<field name="v"><check min="0"/></field>'
        world.map(
            f"""<collection table="account" {id_rule} {rng.choice(['chunk-by="due"'] * 3 + [""])}
                            max-rejects="{rng.choice(["12", "100%"])}">
                  {rule}<embed name="items" table="item" on="account=n">{rule}</embed>
                  {'<index keys="seat" unique="true"/>' if self.index == "ours" else ""}
                </collection>"""
        )
        # The accounts that were there to be migrated at every moment since this was last set.
        self.steady = self.migratable()

    def rows(self, query):
        source = self.world.source
        login = {"host": "127.0.0.1", "port": source.port, "user": "root", "password": source.password}
        with pymysql.connect(**login, database=self.world.name) as connection:
            cursor = connection.cursor(pymysql.cursors.DictCursor)
            cursor.execute(query)
            return list(cursor.fetchall())

    def migratable(self):
        return {(row["n"], row["code"]) for row in self.rows("SELECT n, code FROM account WHERE v >= 0")}

    def restore(self):
        self.world.sql(f"REPLACE INTO item SELECT n, 1 + n % {ACCOUNTS}, 1 FROM numbers")

    def change(self):
        rng, self.next = self.rng, self.next + 1
        a, b, new = rng.randint(1, ACCOUNTS), rng.randint(1, ACCOUNTS), self.next
        seats = {row["n"]: row["seat"] for row in self.rows("SELECT n, seat FROM account")}
        usual = [
            f"UPDATE account SET due = {rng.choice([b, b, 0, 99, 'NULL'])} WHERE n = {a}",
            f"UPDATE account SET due = (due + {b}) % 45, v = v * 2 % 1000 WHERE n % 5 = {a % 5}",
            f"UPDATE account SET seat = IF(n = {a}, {seats.get(b, new)}, {seats.get(a, new)}) WHERE n IN ({a}, {b})",
            f"UPDATE account SET v = -v WHERE n = {a}",
            f"INSERT INTO account VALUES ({new}, 'c{new}', {new * 50}, {b}, 1)",
            f"DELETE FROM account WHERE n = {rng.choice([a, new - 2])}",
            f"UPDATE item SET account = {a} WHERE account = {b}",
            f"UPDATE item SET v = -v WHERE id = {a}",
            f"DELETE FROM item WHERE id = {a}",
        ]
        hostile = [
            "UPDATE account SET seat = seat + 1",
            f"UPDATE account SET seat = {seats.get(b, new)} WHERE n = {a}",
            f"INSERT INTO account VALUES ({new}, 'c{a}', {new * 50}, {b}, 1)",
            "TRUNCATE item",
            "DELETE FROM item WHERE id > 30",
            "UPDATE item SET v = -1 WHERE id > 40",
            f"DELETE FROM account WHERE n % 3 = {a % 3}",
        ]
        self.world.sql(rng.choice(usual * 3 + hostile))
        self.steady &= self.migratable()

    def mend(self):
        """What its owners would do about a failure."""
        self.restore()
        self.world.sql(
            """DELETE a FROM account a JOIN account b ON a.code = b.code AND a.n > b.n;
               UPDATE account a JOIN account b ON a.seat = b.seat AND a.n > b.n SET a.seat = -a.n * 1000 - a.seat;
               UPDATE account SET v = ABS(v); DELETE FROM item WHERE account NOT IN (SELECT n FROM account)"""
        )

    def assert_equal(self):
        listed = list(map(json.loads, self.world.cli("rejects").out.splitlines()))
        accounts, items = self.rows("SELECT * FROM account"), self.rows("SELECT * FROM item ORDER BY id")
        expected = [
            account | {"items": [item for item in items if item["account"] == account["n"] and item["v"] >= 0]}
            for account in accounts
            if account["v"] >= 0
        ]
        stored = list(self.world.db.account.find({}, {"_id": False}))
        assert sorted(stored, key=repr) == sorted(expected, key=repr)
        held = [item for document in stored for item in document["items"]]
        missing = [row for row in accounts if row["v"] < 0] + [row for row in items if row not in held]
        assert [row for row in missing if row not in [each["row"] for each in listed]] == []

    def held(self):
        return {(document["n"], document["code"]) for document in self.world.db.account.find()}


@examples(1)
@given(rng=choices())
def test_exit_0_means_equal_and_nothing_good_is_lost(world, rng):
    with example_world(world) as world, pytest.MonkeyPatch.context() as monkeypatch:
        for name, values in THRESHOLDS.items():
            monkeypatch.setattr(f"airflow_rdb2mongo.{name}", value := rng.choice(values))
            note(f"{name} = {value}")
        assert_promises_hold(world, monkeypatch, rng)


def assert_promises_hold(world, monkeypatch, rng):
    bank = Bank(world, rng)
    interference = Interference(monkeypatch, rng, bank.change)
    load = world.arguments("run", "--json", "--chunk-rows", rng.choice([6, 15]))
    assert interference.run(load, None, changes=0).status == 0
    if bank.index == "theirs":
        world.db.account.create_index("seat", unique=True)
    indexes = world.db.account.index_information()

    for _ in range(8):
        bank.steady = bank.migratable() & bank.held()
        for _ in range(rng.randint(1, 4)):
            bank.change()
        changes, command = rng.choice([0, 0, 4]), rng.choice([load, world.arguments("sync", "--json")])
        kill_after, mends = rng.choice([None, None, rng.randrange(60)]), rng.random() < 0.7
        note(f"{command[0]}, with {changes} changes meanwhile, killed after {kill_after} steps")
        outcome = interference.run(command, kill_after, changes)
        # A second row with a code may take its document's place, in a command that then fails.
        assert {code for _, code in bank.steady} <= {code for _, code in bank.held()}
        assert world.db.account.index_information() == indexes
        if outcome:
            assert "Someone else" not in outcome.text and "did not write" not in outcome.text, outcome.text
            # A run that goes on with an earlier one says that it has not read everything, and so does such a sync.
            if outcome.status == 0 and not changes and is_whole(outcome):
                bank.assert_equal()
            elif outcome.status == 1 and mends:
                bank.mend()

    bank.mend()
    if not is_whole(world.run("--allow-deletes", status=None)):
        world.run("--allow-deletes")
    bank.assert_equal()
    world.cli("verify")
    assert world.run().writes == (0, 0, 0)


def is_whole(outcome):
    if outcome.json.get("kind") == "sync":
        return outcome.json["headline"].startswith("caught up") and "not complete" not in outcome.json["headline"]
    return outcome.status == 0 and not outcome.collection["chunks_carried_over"]
