"""Tasks that run late, twice, or without their staged files."""

import errno
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from upath import UPath

from airflow_rdb2mongo.engine import chunking
from airflow_rdb2mongo.engine.finish import finish
from airflow_rdb2mongo.engine.passes import writing
from airflow_rdb2mongo.engine.session import Options, open_session
from airflow_rdb2mongo.errors import RefusedError, TransientError
from airflow_rdb2mongo.jobs.run.batches import plan_batches, run_phase
from airflow_rdb2mongo.ledger.lease import Holder
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.sources.settings import SourceSettings
from airflow_rdb2mongo.staging import Staging
from airflow_rdb2mongo.targets.mongo.connection import MongoSettings
from airflow_rdb2mongo.targets.mongo.target import MongoTarget

BUILD = ("extract", "validate", "clean", "nest")


class Tasks:
    """Each call is a task of one DAG run, with connections of its own."""

    holder = Holder("run", "a DAG run", one_process=False)

    def __init__(self, world):
        self.world, self.folder = world, world.folder / "staging" / "run"
        with self.session() as session:
            [self.planned] = plan_batches(session, 8, 256)

    @contextmanager
    def session(self, only=None):
        settings = SourceSettings.from_url(self.world.source.url), MongoSettings(self.world.mongo.url)
        with (
            open_session(read_mapping(self.world.path), *settings, Options(), only) as opened,
            writing(opened, self.holder) as session,
        ):
            yield session

    def run(self, batch, *phases):
        for phase in phases:
            with self.session({item["collection"] for item in batch["chunks"]}) as session:
                batch = run_phase(phase, batch, session, Staging(UPath(self.folder)))
        return batch

    def finish(self):
        with self.session() as session:
            assert not finish(session).failed
        self.world.assert_matches_oracle()


@pytest.fixture
def tasks(world):
    world.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 1)")
    world.map('<collection table="t"/>')
    return Tasks(world)


def test_small_tables_share_a_batch_and_a_task_lays_out_only_its_own(world):
    world.numbers(3)
    world.map(
        "".join(f'<collection name="c{n}" table="numbers"><ref table="numbers" on="n"/></collection>' for n in range(6))
    )
    tasks = Tasks(world)
    assert len(tasks.planned["chunks"]) == 12
    with tasks.session() as session:
        batches = plan_batches(session, 1, 1)
    assert [(len(batch["chunks"]), batch["work_left"]) for batch in batches] == [(8, False), (4, False)]
    with tasks.session({"c5"}) as session:
        assert [collection.name for collection in session.collections] == ["c5"]
    for batch in batches:
        tasks.run(batch, *BUILD, "load", "verify")
    tasks.finish()


def test_a_whole_table_weighs_what_it_holds(world, monkeypatch):
    monkeypatch.setattr("airflow_rdb2mongo.jobs.run.batches.CHUNK_BYTES", 10_000)
    world.numbers(1000)
    world.map("".join(f'<collection name="c{n}" table="numbers"/>' for n in range(4)))
    with Tasks(world).session() as session:
        assert [(len(batch["chunks"]), batch["work_left"]) for batch in plan_batches(session, 2, 3)] == [
            (2, True),
            (1, True),
        ]


def test_staging_is_private_and_a_phase_that_changes_nothing_passes_its_files_on(tasks):
    extracted = tasks.run(tasks.planned, "extract")
    assert tasks.run(extracted, "validate") == extracted
    assert tasks.folder.stat().st_mode & 0o777 == 0o700


def test_a_chunk_from_an_older_epoch_is_extracted_again(tasks, world):
    stale = tasks.run(tasks.planned, *BUILD)
    MongoTarget(world.db).ledger.leases.release(tasks.holder)
    world.sql("UPDATE t SET v = 2")
    world.run("--chunk-rows", 1)
    tasks.run(stale, "load", "verify")
    tasks.finish()


def test_an_earlier_reading_never_goes_over_a_later_one(tasks, world):
    stale = tasks.run(tasks.planned, *BUILD)
    world.sql("UPDATE t SET v = 2")
    tasks.run(tasks.planned, *BUILD, "load", "verify")
    tasks.run(stale, "load", "verify")
    tasks.finish()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"v\0\1", b"v\0\7")),
        lambda path: shutil.rmtree(path.parents[1]),
    ],
)
def test_spoilt_staging_is_extracted_again(tasks, spoil):
    built = tasks.run(tasks.planned, *BUILD)
    spoil(tasks.folder / built["chunks"][0]["files"][-1])
    tasks.run(built, "load", "verify")
    tasks.finish()


def test_another_machine_heals_a_shared_folder_and_refuses_one_of_its_own(tasks, monkeypatch):
    extracted = tasks.run(tasks.planned, "extract")
    monkeypatch.setattr("socket.gethostname", lambda: "second")
    shutil.rmtree(tasks.folder)
    built = tasks.run(extracted, *BUILD[1:])
    monkeypatch.setattr("socket.gethostname", lambda: "third")
    shutil.rmtree(tasks.folder.parent)
    with pytest.raises(RefusedError, match=r"on second, .* on third\. Set \[rdb2mongo\] staging_folder"):
        tasks.run(built, "load")
    assert tasks.world.db.t.count_documents({}) == 0


def test_a_full_folder_keeps_nothing_of_the_failed_try(tasks, monkeypatch):
    rename = Path.rename

    def filling(partial, whole):
        if partial.name.startswith("2-"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return rename(partial, whole)

    monkeypatch.setattr("airflow_rdb2mongo.phases.extract.MAX_BYTES", 50)
    with monkeypatch.context() as patch, pytest.raises(TransientError, match=r"It is full.*staging_folder"):
        patch.setattr(Path, "rename", filling)
        tasks.run(tasks.planned, "extract")
    assert list(tasks.folder.iterdir()) == []
    tasks.run(tasks.planned, *BUILD, "load", "verify")
    tasks.finish()


@pytest.mark.parametrize("dies_in", ["replace", "remove"])
def test_a_retried_nest_does_not_go_back_to_the_source(tasks, monkeypatch, dies_in):
    monkeypatch.setattr("airflow_rdb2mongo.phases.extract.MAX_BYTES", 50)
    cleaned = tasks.run(tasks.planned, *BUILD[:-1])
    monkeypatch.setattr(chunking, "extract_rows", lambda *_, **__: pytest.fail("read again"))
    work = getattr(Staging, dies_in)

    def dying(staging, names, *more):
        if any(name.startswith("2-") for name in names):
            raise TransientError("stopped at the second chunk")
        return work(staging, names, *more)

    with monkeypatch.context() as patch, pytest.raises(TransientError, match="second chunk"):
        patch.setattr(Staging, dies_in, dying)
        tasks.run(cleaned, "nest")
    built = tasks.run(cleaned, "nest")
    assert [item["number"] for item in tasks.run(cleaned, "nest")["chunks"]] == [1, 2]
    tasks.run(built, "load", "verify")
    tasks.finish()


def test_a_task_cleared_after_nest_reads_the_source_again(tasks, world):
    extracted = tasks.run(tasks.planned, "extract")
    tasks.run(extracted, *BUILD[1:])
    world.sql("UPDATE t SET v = 2")
    tasks.run(extracted, *BUILD[1:], "load", "verify")
    tasks.finish()


def test_once_they_are_nested_no_rows_stay_in_staging(tasks):
    built = tasks.run(tasks.planned, *BUILD)
    files = built["chunks"][0]["files"]
    assert [path.name for path in tasks.folder.iterdir()] == files
    assert {name for name, _ in Staging(UPath(tasks.folder)).read(files)} == {"reading", "after_clean", "after_nest"}
    loaded = tasks.run(built, "load")
    assert loaded["chunks"][0]["files"] == files
    tasks.run(loaded, "verify")
    tasks.finish()


def test_verify_sends_again_what_changed_after_the_load(tasks, world):
    loaded = tasks.run(tasks.planned, *BUILD, "load")
    world.db.t.delete_one({"_id": 1})
    world.db.t.update_one({"_id": 2}, {"$set": {"v": 1.0}})
    tasks.run(loaded, "verify")
    tasks.finish()


def test_a_retried_extract_finds_the_chunks_that_its_first_try_cut(tasks, monkeypatch):
    monkeypatch.setattr("airflow_rdb2mongo.phases.extract.MAX_BYTES", 50)
    first, second = (tasks.run(tasks.planned, "extract") for _ in range(2))
    assert [item["number"] for item in first["chunks"]] == [item["number"] for item in second["chunks"]] == [1, 2]
    tasks.run(second, *BUILD[1:], "load", "verify")
    tasks.finish()


def test_a_retried_extract_still_reads_a_table_without_an_index_in_one_pass(world, monkeypatch):
    world.numbers(6)
    world.sql("CREATE TABLE t SELECT n FROM numbers")
    world.map('<collection table="t"/>')
    tasks = Tasks(world)
    with monkeypatch.context() as light:
        light.setattr("airflow_rdb2mongo.phases.extract.MAX_BYTES", 50)
        assert len(tasks.run(tasks.planned, "extract")["chunks"]) > 1
    monkeypatch.setattr(chunking, "extract_rows", lambda *_, **__: pytest.fail("a scan of its own"))
    tasks.run(tasks.planned, *BUILD, "load", "verify")
    tasks.finish()


def test_finish_trusts_only_the_ledger(tasks):
    tasks.run(tasks.planned, *BUILD, "load")
    with pytest.raises(RefusedError, match="not migrated"):
        tasks.finish()


def test_a_table_altered_midway_is_never_done(tasks, world):
    tasks.run(tasks.planned, *BUILD, "load", "verify")
    world.sql("ALTER TABLE t ADD w INT")
    with pytest.raises(RefusedError, match="changed during the run"):
        tasks.finish()


@pytest.mark.parametrize(
    ("definition", "attributes", "label"),
    [
        ("n INT PRIMARY KEY, word CHAR(9)", "", "t [first .. 3)"),
        ("n INT PRIMARY KEY, word CHAR(9), KEY (word)", 'chunk-by="word"', "t, 1 chunk"),
        ("n INT, word CHAR(9), KEY (word)", "", "t, 1 chunk"),
        ("n INT, word CHAR(9)", "", "t, 1 chunk"),
    ],
)
def test_batches_show_keys_and_no_other_contents(world, monkeypatch, definition, attributes, label):
    monkeypatch.setattr("airflow_rdb2mongo.engine.chunking.rows_per_chunk", lambda *_: 2)
    world.numbers(5)
    world.sql(f"CREATE TABLE t ({definition}); INSERT INTO t SELECT n, CONCAT('secret', n) FROM numbers")
    world.map(f'<collection table="t" {attributes}/>')
    tasks = Tasks(world)
    with tasks.session() as session:
        batches = plan_batches(session, 1, 256)
    assert len(batches) == 3 and batches[0]["label"] == f"000 {label}"
    done = [tasks.run(batch, *BUILD, "load", "verify") for batch in batches]
    assert "secret" not in repr([batches, done])
    tasks.finish()
