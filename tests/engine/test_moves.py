"""`chunk-by` on a column that is being updated loses no row, deletes no live document, and blames nobody."""

import pytest

from airflow_rdb2mongo.engine.throttle import Throttle
from airflow_rdb2mongo.jobs.sync import change_feed, rescan
from tests.variants import slow_except

TABLES = {
    "a key": ("PRIMARY KEY", ""),
    "an ObjectId": ("PRIMARY KEY", 'id="objectid"'),
    "an id without an index": ("", 'id="id"'),
    "no id": ("", ""),
}


def create(world, kind):
    key, id_rule = TABLES[kind]
    world.numbers(40)
    world.sql(
        f"""CREATE TABLE t (id INT NOT NULL {key}, due INT, v INT); CREATE INDEX due ON t (due);
            INSERT INTO t SELECT n, n, CASE WHEN n IN (7, 38) THEN -1 ELSE 1 END FROM numbers"""
    )
    rule = '<field name="v"><check min="0"/></field>'
    world.map(f'<collection table="t" chunk-by="due" {id_rule}>{rule}</collection>')


def before_turns(monkeypatch, world, changes):
    """Each change is made before the chunk or the round of that number is read."""
    take_turn, turns = Throttle.take_turn, []

    def changing(pace):
        turns.append(None)
        if change := changes.pop(len(turns), None):
            world.sql(change)
        return take_turn(pace)

    monkeypatch.setattr(Throttle, "take_turn", changing)


@pytest.mark.parametrize("kind", slow_except(TABLES, "a key", "no id"))
@pytest.mark.parametrize("is_first", slow_except([True, False], False))
def test_rows_that_move_during_a_run(any_world, monkeypatch, kind, is_first):
    world = any_world
    create(world, kind)
    if not is_first:
        world.run("--chunk-rows", 10)
    # The first chunk gains as many rows as it loses, so that counting them would show nothing.
    changes = {
        3: """UPDATE t SET due = 0 WHERE id >= 37; UPDATE t SET due = 99 WHERE id <= 2;
              UPDATE t SET due = 15 WHERE id = 3; DELETE FROM t WHERE id = 4; UPDATE t SET due = 35 WHERE id = 12"""
    }
    before_turns(monkeypatch, world, changes)
    outcome = world.run("--chunk-rows", 10)
    assert not changes
    world.assert_matches_oracle(outcome)
    assert outcome.collection["foreign"] == 0
    world.sql("UPDATE t SET due = id")
    world.assert_matches_oracle(world.run())


def test_sync_keeps_the_document_of_a_row_that_is_ahead_of_the_log(world, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    monkeypatch.setattr(change_feed, "CHANGES_A_ROUND", 1)
    create(world, "an id without an index")
    world.run("--chunk-rows", 10)
    world.sql("".join(f"UPDATE t SET due = {due} WHERE id = 1;" for due in (15, 25, 35)))
    assert world.sync().writes == (0, 1, 0)
    world.assert_documents_match_oracle()


def test_sync_keeps_the_document_of_a_row_that_moves_into_a_chunk_which_is_not_loaded(world):
    create(world, "a key")
    world.cli("throttle", "--max-rows-per-second", 1)
    assert world.run("--chunk-rows", 10, "--for", "2s", status=3).collection["documents"] == 9
    world.cli("throttle", "--max-rows-per-second", 0)
    world.sql("UPDATE t SET due = 99 WHERE id = 1")
    assert world.sync().writes == (0, 1, 0)
    world.run("--chunk-rows", 10)
    world.assert_matches_oracle(world.sync())
