"""The DAG under a real scheduler: tasks that are killed or cleared, and workers that share no disk."""

import shutil

import pytest

from airflow_rdb2mongo.demo.airflow import airflow_home
from tests.buckets import bucket, s3  # noqa: F401
from tests.dags import Ui, query, task_logs
from tests.servers.celery import celery_worker, use_celery
from tests.servers.redis import redis_server
from tests.signals import MOMENTS
from tests.world import ROOT

pytestmark = pytest.mark.slow

MAPPING = """<collection table="p"><field name="note" clean="trim"/>
               <embed table="c" on="k"><field name="n"><check max="28" else="reject"/></field></embed>
             </collection>"""


@pytest.fixture
def airflow(world):
    world.numbers(30)
    world.sql(
        """CREATE TABLE p (k INT PRIMARY KEY, note VARCHAR(20)) SELECT n AS k, ' rowtext ' AS note FROM numbers;
           CREATE TABLE c (n INT PRIMARY KEY, k INT) SELECT n, 2 * n % 33 AS k FROM numbers"""
    )
    with airflow_home(world.source, world.mongo) as home:
        world.path = home.mappings / "shop.xml"
        world.map(MAPPING)
        yield home


def test_every_task_survives_sigkill_and_sigterm_and_a_cleared_one_runs_again(world, airflow):
    shutil.copy(ROOT / "tests" / "signals.py", airflow.home / "dags")
    (airflow.home / "dags" / "rdb2mongo.py").write_text(
        """from airflow_rdb2mongo.dag import create_dags  # airflow dag
from signals import arm
globals().update(create_dags(default_args={"pre_execute": arm, "retry_delay": 0, "retry_exponential_backoff": 0}))"""
    )
    staging = airflow.home / "rdb2mongo-staging"
    with airflow.serving():
        ui = Ui(airflow, "rdb2mongo_shop")
        ui.trigger(chunk_rows=10, workers=2)  # With more, the first try could verify all three chunks.
        tries = {task: outcome for (task, _), outcome in ui.outcome().items()}
        assert tries == dict.fromkeys(MOMENTS, ("success", 3)) | {"report": ("success", 1)}, task_logs(airflow)[-9000:]
        assert all("The task was told to stop" in task_logs(airflow, task=task) for task in MOMENTS)
        world.assert_matches_oracle()
        assert list(staging.iterdir()) == []

        # The run has ended, so the cleared task finds neither its files nor its lease.
        world.sql("UPDATE p SET note = 'later' WHERE k = 15; DELETE FROM p WHERE k = 2")
        ui.clear("batch.load", 0)
        ended = ui.outcome()
        assert {state for state, _ in ended.values()} == {"success"}, task_logs(airflow)[-9000:]
        assert (ended["batch.nest", 0], ended["batch.load", 0]) == (("success", 3), ("success", 4))
    world.assert_matches_oracle()
    assert list(staging.iterdir()) == []


def test_workers_that_share_no_disk_need_object_storage(world, airflow, s3, bucket):  # noqa: F811
    # The tasks alternate between the workers, so that every chunk crosses over at every step.
    (airflow.home / "dags" / "rdb2mongo.py").write_text(
        """from pathlib import Path
from airflow_rdb2mongo.dag import create_dag  # airflow dag
mapping = Path(__file__).parents[1] / "include/mappings/shop.xml"
shared = create_dag(mapping, dag_id="shared")
apart = create_dag(mapping, dag_id="apart", default_args={"staging_folder": str(mapping.parent / "staging")})
for dag in (shared, apart):
    for position, task in enumerate(dag.tasks):
        task.queue = "ab"[position % 2]
apart.get_task("finish").queue = "a"  # So it never removes what extract staged on b."""
    )
    airflow.env["AIRFLOW_CONN_STORE"] = s3.connection
    airflow.env["AIRFLOW__RDB2MONGO__STAGING_FOLDER"] = f"s3://store@{bucket.drive}/staging"
    with redis_server() as broker:
        use_celery(airflow, broker)
        with celery_worker(airflow, "a") as a, celery_worker(airflow, "b") as b, airflow.serving():
            ui = Ui(airflow, "apart")
            ui.trigger()
            assert ui.outcome()["batch.validate", 0] == ("failed", 1), (task_logs(a) + task_logs(b))[-9000:]
            assert "Set [rdb2mongo] staging_folder to a folder that every worker mounts" in task_logs(a, "apart")

            # The next run of the mapping must remove what this one left.
            left = next(b.mappings.glob("staging/*/*.arrow"))
            (bucket / "staging" / left.parent.name / left.name).write_bytes(left.read_bytes())
            ui = Ui(airflow, "shared")
            ui.trigger(chunk_rows=10)
            outcomes, logs = set(ui.outcome().values()), task_logs(a, "shared") + task_logs(b, "shared")
            assert outcomes == {("success", 1)}, logs[-9000:]
            assert task_logs(a, "shared", "batch.nest") and task_logs(b, "shared", "batch.load")
    world.assert_matches_oracle()
    assert bucket.fs.find(bucket.path) == []
    xcoms = "".join(value for (value,) in query(airflow, "SELECT value FROM xcom_v2"))
    assert not any(secret in logs + xcoms for secret in (s3.secret, world.source.password, "rowtext"))
    # A task that had missed its files would have staged the chunk again under its own name.
    assert "-extract-" in xcoms and "-load-" not in xcoms and "-verify-" not in xcoms
