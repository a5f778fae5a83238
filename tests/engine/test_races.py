"""What one worker does while another is in the middle of a chunk."""

import time

import numpy as np
import pytest

from airflow_rdb2mongo.engine import workers
from airflow_rdb2mongo.engine.chunk_page import ChunkPage
from airflow_rdb2mongo.engine.parts.siblings import SiblingIds
from airflow_rdb2mongo.engine.session import Options, Session
from airflow_rdb2mongo.errors import UsageError
from airflow_rdb2mongo.phases.load.adopt import Adoption
from airflow_rdb2mongo.targets.mongo.ledger.collection import MongoCollectionLedger
from airflow_rdb2mongo.targets.mongo.ledger.patches import MongoPatches
from tests.engine.parts.years import ORDERS, add_year
from tests.world import wait_for


@pytest.mark.parametrize("name", ["workers", "readers"])
def test_a_pool_of_none_is_refused(name):
    with pytest.raises(UsageError, match="at least one"):
        Options(**{name: 0})


def test_two_parts_do_not_both_adopt_one_document(world, monkeypatch):
    add_year(world, 2023, [1])
    add_year(world, 2024, [1])
    world.map(ORDERS.format(""))
    world.db.orders.insert_one({"_id": 1, "id": 1, "note": "n1"})
    sort = Adoption.sort

    def slowly(*arguments):
        taken = sort(*arguments)
        time.sleep(0.3)
        return taken

    monkeypatch.setattr(Adoption, "sort", slowly)
    assert "both give this _id" in world.cli("run", "--adopt", status=1).text


def test_parts_that_each_took_one_document_for_their_own_fail_at_the_end(world, monkeypatch):
    """As in two tasks of a DAG, neither of which sees the other's entry in time."""
    add_year(world, 2023, [1])
    add_year(world, 2024, [1])
    world.map(ORDERS.format(""))
    world.db.orders.insert_one({"_id": 1, "id": 1, "note": "n1"})
    monkeypatch.setattr(SiblingIds, "has", lambda _, ids: np.zeros(len(ids), bool))
    assert "2 documents between them, and it holds 1" in world.cli("run", "--adopt", status=1).text


def test_workers_that_wait_for_a_connection_start_no_chunk_after_the_time_is_up(world, monkeypatch):
    world.numbers(40)
    world.map('<collection table="numbers"/>')
    world.run("--chunk-rows", 2)
    # With the chunks planned ahead and the gauges fresh, all the workers queue for a connection.
    spans, unfinished, build, built = [], workers.unfinished, workers.build, []

    def planned_ahead(*arguments):
        spans.extend(unfinished(*arguments))
        return iter(spans)

    def slowly(*arguments):
        time.sleep(0.3)
        built.append(None)
        return build(*arguments)

    monkeypatch.setattr(workers, "unfinished", planned_ahead)
    monkeypatch.setattr(workers, "build", slowly)
    monkeypatch.setattr(Session, "is_late", property(lambda _: bool(built)))
    monkeypatch.setattr("airflow_rdb2mongo.engine.throttle._FRESH_FOR", 10_000)
    world.run("--chunk-rows", 2, "--workers", 12, status=None)
    assert len(spans) == 20 and 1 <= len(built) <= 2


def test_entries_are_borrowed_with_their_patches_while_their_chunk_is_saved(world, monkeypatch):
    world.numbers(4)
    world.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT) SELECT n AS id, 0 AS v FROM numbers")
    world.map('<collection table="t"/>')
    world.run()
    monkeypatch.setattr("airflow_rdb2mongo.jobs.sync.rescan.SMALL_ROWS", 0)
    world.sql("UPDATE t SET v = 1")
    world.sync()
    assert world.db["_rdb2mongo_patches"].count_documents({})
    world.sql("UPDATE t SET v = 2")
    read, save, readers = MongoPatches.read, MongoCollectionLedger.save, []

    def after_the_first_chunk_is_saved(self, *arguments):
        readers.append(None)
        if len(readers) > 1:
            wait_for(lambda: not world.db["_rdb2mongo_patches"].count_documents({}))
        return read(self, *arguments)

    def once_another_has_its_arrays(self, record, **named):
        wait_for(lambda: len(readers) > 1)
        return save(self, record, **named)

    def late_borrow(self, ids, borrow=ChunkPage.borrow):
        wait_for(lambda: readers)
        return borrow(self, ids)

    monkeypatch.setattr(MongoPatches, "read", after_the_first_chunk_is_saved)
    monkeypatch.setattr(MongoCollectionLedger, "save", once_another_has_its_arrays)
    monkeypatch.setattr(ChunkPage, "borrow", late_borrow)
    world.assert_matches_oracle(world.run("--chunk-rows", 1))


def test_a_set_aside_row_that_two_chunks_count_does_not_look_like_damage(world, monkeypatch):
    world.sql("""CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1), (2);
                 CREATE TABLE c (id INT PRIMARY KEY, p INT, n INT);
                 INSERT INTO c VALUES (1, 1, -1), (2, 1, 0), (3, 1, 0)""")
    rule = '<field name="n"><check min="0"/></field>'
    world.map(f'<collection table="p"><embed table="c" on="p=id">{rule}</embed></collection>')
    build = workers.build

    def then_move(*arguments):
        world.sql("UPDATE c SET p = 2 WHERE id = 1")
        return build(*arguments)

    monkeypatch.setattr(workers, "build", then_move)
    assert world.run("--chunk-rows", 1, "--workers", 1).collection["outdated"]
    world.assert_matches_oracle(world.sync("--recount"))
