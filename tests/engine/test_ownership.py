"""We touch only what we wrote, and one writer at a time."""

import signal
import subprocess
from contextlib import contextmanager

import pyarrow as pa
import pytest
from pymongo.synchronous.pool import Pool

from airflow_rdb2mongo.engine.session import open_target
from airflow_rdb2mongo.errors import TransientError
from airflow_rdb2mongo.layout.index_model import Index
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.entries import NO_ENTRY
from airflow_rdb2mongo.ledger.lease import Holder
from airflow_rdb2mongo.ledger.states import RowTotals, StateChange
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.targets.mongo.connection import MongoSettings
from tests.world import wait_for


@pytest.fixture
def table(world):
    world.numbers(200)
    world.map('<collection name="t" table="numbers"/>')
    return world


@contextmanager
def opened(world):
    with open_target(read_mapping(world.path), MongoSettings(world.mongo.url)) as target:
        yield target


def test_a_collection_that_is_not_ours_is_refused_before_any_write(table):
    table.map('<collection table="numbers"/><collection name="t" table="numbers"/>')
    table.db.t.insert_one({"_id": "theirs"})
    for command in ("check", "run", "verify"):
        assert "this migration did not start it" in table.cli(command, status=1).text
    assert table.db.list_collection_names() == ["t"]


def test_a_foreign_document_is_reported_and_left_alone(table):
    table.run()
    table.db.t.insert_many([{"_id": "theirs"}, {"_id": 201, "theirs": True}])
    assert table.run().collection["foreign"] == 2
    table.cli("verify")
    table.sql("INSERT INTO numbers VALUES (201)")
    table.cli("verify", status=1)
    [problem] = table.run("--repair", status=1).collection["problems"]
    assert (problem["kind"], problem["key"]) == ("foreign", "201")
    table.sql("DELETE FROM numbers WHERE n = 201")
    table.run()
    assert table.db.t.find_one({"_id": 201}) == {"_id": 201, "theirs": True}


def test_existing_keep_loads_beside_documents_and_never_touches_them(table):
    table.map('<collection name="t" table="numbers" existing="keep"/>')
    table.db.t.insert_one({"_id": "theirs"})
    assert table.run().collection["foreign"] == 1
    table.sql("DELETE FROM numbers")
    assert table.run("--repair", "--allow-deletes").writes == (0, 0, 200)
    assert list(table.db.t.find()) == [{"_id": "theirs"}]


def test_a_second_mapping_with_existing_keep_does_not_delete_the_firsts_documents(table):
    table.map('<collection name="t" table="numbers" existing="keep" where="n &lt;= 30"/>')
    table.run()
    table.map('<collection name="t" table="numbers" existing="keep" where="n > 30"/>')
    for _ in range(2):
        assert "--allow-deletes" in table.run(status=1).text
    assert table.db.t.count_documents({}) == 200


def test_a_dropped_collection_is_loaded_afresh_and_a_replaced_one_refused(table):
    table.run()
    table.db.t.drop()
    assert table.cli("status", "--json").collection["state"] == "not started"
    assert table.run().writes == (200, 0, 0)
    table.db.t.drop()
    table.db.t.insert_one({"_id": 1})
    table.run(status=1)


def test_the_binding_is_to_the_source_and_not_to_the_file(table):
    table.run()
    table.path = table.path.rename(table.folder / "renamed.xml")
    assert table.run().writes == (0, 0, 0)
    table.sql("CREATE TABLE copy (n INT PRIMARY KEY) SELECT * FROM numbers WHERE n > 1")
    table.map('<collection name="t" table="copy"/>')
    assert "--new-source" in table.run(status=1).text
    for flags in (["--new-source"], []):
        assert f"They came from {table.name}.numbers" in table.run(*flags, status=1).text
    assert table.run("--allow-deletes").writes == (0, 0, 1)
    table.sql("DELETE FROM copy WHERE n = 2; CREATE TABLE equal (n INT PRIMARY KEY) SELECT * FROM copy")
    assert table.run().writes == (0, 0, 1)
    table.map('<collection name="t" table="equal"/>')
    assert table.run("--new-source").writes == (0, 0, 0)


def test_a_held_lease_refuses_only_mappings_that_overlap(table):
    with opened(table) as target:
        target.ledger.leases.take(["t"], Holder("other", "the other run", one_process=False))
    assert "the other run" in table.run(status=1).text
    table.map('<collection name="u" table="numbers"/>')
    table.run()


def test_a_zombie_can_write_neither_documents_nor_the_ledger(table):
    table.run()
    with opened(table) as target:
        zombie = target.ledger.leases.take(["t"], Holder("zombie", "zombie", one_process=False))
        table.db["_rdb2mongo"].update_one({"lease.token": "zombie"}, [{"$set": {"lease.expires": "$$NOW"}}])
        table.run()
        with pytest.raises(TransientError, match="no longer holds"), zombie.guard("t"):
            pass
        store, before = target.store("t", zombie), ledger_of(table)
        ledger, one = store.ledger, pa.array([b""], pa.large_binary())
        for write in (
            lambda: ledger.save(ledger.record(1)),
            lambda: ledger.amend([ledger.record(1)]),
            lambda: ledger.add("scope", None, None),
            lambda: ledger.remove(1),
            lambda: target.ledger.save_states(zombie, {"t": StateChange(store.state())}),
            lambda: target.ledger.add_first_chunks(zombie, [("t", ChunkRecord(2, "scope"))]),
            ledger.note_outdated,
            lambda: ledger.save_totals(RowTotals()),
            lambda: ledger.add_to_totals({"documents": 1}, {}),
            lambda: ledger.patches.add([((1, 1, 0), {b"\x10abcd": NO_ENTRY})]),
            ledger.patches.discard,
            lambda: store.audit_rows.keep(1, pa.array(["row"], pa.large_string()), one, one),
            lambda: store.indexes.build(Index((("n", 1),), unique=False)),
            lambda: target.ledger.checkpoints.change(["t"], zombie.epoch, error="late"),
        ):
            with pytest.raises(TransientError, match="no longer holds"):
                write()
        assert ledger_of(table) == before


def ledger_of(world):
    return {name: list(world.db[name].find()) for name in world.db.list_collection_names()}


def test_a_seal_stops_writes(table):
    table.run()
    with opened(table) as target:
        holder = Holder("early", "early", one_process=False)
        lease = target.ledger.leases.take(["t"], holder)
        table.db["_rdb2mongo"].update_one({"lease.token": "early"}, {"$set": {"sync.sealed_at": 1.0}})
        with pytest.raises(TransientError), lease.guard("t"):
            pass
        target.ledger.leases.release(holder)
    assert "sealed" in table.run(status=1).text


def test_a_ledger_from_a_later_release_is_refused(table):
    table.db["_rdb2mongo"].insert_one({"_id": "format", "version": 99})
    assert "Upgrade" in table.run(status=1).text


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_stopped_run_goes_on_at_once(table, stop):
    with subprocess.Popen(table.process("run", "--chunk-rows", 4), stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: table.db.t.count_documents({}) >= 20)
        assert table.cli("status", "--json").collection["state"] == "running"
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert table.cli("status", "--json").collection["state"] == "stopped"
    first = table.db["_rdb2mongo_chunks"].find_one({"number": 1})
    outcome = table.run()
    table.assert_matches_oracle(outcome)
    assert outcome.collection["chunks_carried_over"] >= 4
    assert table.db["_rdb2mongo_chunks"].find_one({"number": 1}) == first


def test_a_write_whose_answer_is_lost_is_found_again(table):
    failure = {
        "failCommands": ["insert"],
        "namespace": f"{table.name}.t",
        "writeConcernError": {"code": 64, "errmsg": "waiting"},
    }
    table.client.admin.command("configureFailPoint", "failCommand", mode={"times": 1}, data=failure)
    outcome = table.run()
    assert "Trying again" in outcome.err and outcome.writes == (200, 0, 0)
    table.assert_matches_oracle(outcome)


def test_among_many_collections_each_is_judged_by_itself(world):
    world.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 0)")
    rule = '<field name="v"><check min="{}"/></field>'
    names = ["a", "a.b", "a+", "ab", "b"]

    def map_with(least):
        world.map(
            "".join(
                f'<collection name="{n}" table="t" max-rejects="100%">{rule.format(least)}</collection>' for n in names
            )
        )

    map_with(1)
    world.run()
    world.db["a"].drop()
    world.db["a+"].drop()
    map_with(0)
    world.run()
    world.assert_matches_oracle()
    assert world.db["_rdb2mongo_rows"].count_documents({}) == 0

    world.db["ab"].drop()
    world.db["ab"].insert_one({"_id": "theirs"})
    assert '"ab" holds documents' in world.cli("run", status=1).text


def test_a_small_table_costs_few_requests(world, monkeypatch):
    world.numbers(3)
    monkeypatch.setattr(
        "airflow_rdb2mongo.targets.mongo.store.FENCE_SECONDS", 60
    )  # A busy machine would look more often.
    sent, check_out = [], Pool.checkout
    monkeypatch.setattr(Pool, "checkout", lambda *a, **k: sent.append(1) or check_out(*a, **k))
    counts = []
    for tables in (1, 21):
        world.map("".join(f'<collection name="c{tables}_{n}" table="numbers"/>' for n in range(tables)))
        sent.clear()
        world.run("--no-verify")
        counts.append(len(sent))
    assert 20 < counts[1] - counts[0] <= 20 * 18
