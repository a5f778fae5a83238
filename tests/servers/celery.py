"""Celery in place of a throwaway Airflow's LocalExecutor."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from airflow_rdb2mongo.demo.airflow import Airflow
from airflow_rdb2mongo.demo.process import scratch


def use_celery(airflow: Airflow, broker: str) -> None:
    """Call it before `airflow.serving` and `celery_worker`."""
    airflow.env["AIRFLOW__CORE__EXECUTOR"] = "CeleryExecutor"
    airflow.env["AIRFLOW__CELERY__BROKER_URL"] = airflow.env["AIRFLOW__CELERY__RESULT_BACKEND"] = broker


@contextmanager
def celery_worker(airflow: Airflow, queue: str) -> Iterator[Airflow]:
    """A worker as on another machine: a home of its own, with copies of the DAGs and mappings only."""
    with scratch("worker") as home:
        for folder in ("dags", "include"):
            shutil.copytree(airflow.home / folder, home / folder)
        worker = replace(airflow, home=home, env=airflow.env | {"AIRFLOW_HOME": str(home)})
        options = ["--queues", queue, "--celery-hostname", queue, "--concurrency", "1", "--skip-serve-logs"]
        with worker.command("celery", "worker", *options) as process:
            process.wait_until(lambda: " ready." in process.log.read_text(), "A Celery worker")
            yield worker
