"""What a collection costs however small it is, on 200 tables of 10 rows: python -m benchmarks.small_tables"""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from pymongo import monitoring
from upath import UPath

from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.migration.batches import plan_batches, run_phase
from airflow_rdb2mongo.migration.finish import finish
from airflow_rdb2mongo.migration.ownership import writing
from airflow_rdb2mongo.migration.run import run
from airflow_rdb2mongo.migration.session import Options, open_session
from airflow_rdb2mongo.operators.plan import CHUNKS_PER_BATCH, MAX_CHUNKS
from airflow_rdb2mongo.report.text import table
from airflow_rdb2mongo.sandbox.mongo import mongo_server
from airflow_rdb2mongo.sandbox.mysql import mysql_server
from airflow_rdb2mongo.sources.settings import SourceSettings
from airflow_rdb2mongo.staging import Staging
from airflow_rdb2mongo.target.connection import MongoSettings
from airflow_rdb2mongo.target.lease import Holder

TABLES = 200


class Commands(monitoring.CommandListener):
    count = 0

    def started(self, event):
        self.count += 1

    def succeeded(self, event):
        pass

    failed = succeeded


def queries(source):
    with source.connect() as connection, connection.cursor() as cursor:
        cursor.execute("SHOW GLOBAL STATUS LIKE 'Questions'")
        return int(cursor.fetchone()[1])


def as_tasks(mapping, settings, folder):
    """The DAG's work without Airflow. Gives the number of tasks."""

    @contextmanager
    def task(*only):
        with (
            open_session(mapping, *settings, Options(), *only) as opened,
            writing(opened, Holder("run", "a DAG run", one_process=False)) as session,
        ):
            yield session

    with task() as session:
        batches = plan_batches(session, CHUNKS_PER_BATCH, MAX_CHUNKS)
    for batch in batches:
        for phase in ("extract", "validate", "clean", "nest", "load", "verify"):
            with task({item["collection"] for item in batch["chunks"]}) as session:
                batch = run_phase(phase, batch, session, Staging(UPath(folder) / "staging"), first_try=True)
    with task() as session:
        assert not finish(session).failed
    return 6 * len(batches) + 3


def as_command(mapping, settings, folder):
    assert not run(mapping, *settings, Options()).failed
    return 1


def compare(source, target):
    monitoring.register(commands := Commands())
    values = ", ".join(f"({n}, 'row {n}')" for n in range(10))
    create = "CREATE TABLE t{0} (id INT PRIMARY KEY, name VARCHAR(9)); INSERT INTO t{0} VALUES {1};"
    source.run_script("CREATE DATABASE small; USE small;" + "".join(create.format(n, values) for n in range(TABLES)))
    collections, rows = "".join(f'<collection table="t{n}"/>' for n in range(TABLES)), []
    for name, migrate in (("run", as_command), ("dag", as_tasks)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "small.xml"
            path.write_text(f"<ETL><sdb>small</sdb><tdb>{name}</tdb>{collections}</ETL>")
            before = commands.count, queries(source), time.process_time(), time.monotonic()
            tasks = migrate(
                read_mapping(path), (SourceSettings.from_url(source.url), MongoSettings(target.url)), folder
            )
            after = commands.count, queries(source), time.process_time(), time.monotonic()
            rows.append((name, tasks, *(round(end - start) for start, end in zip(before, after, strict=True))))
    print(*table(("", "tasks", "MongoDB commands", "source queries", "client CPU s", "wall s"), rows), sep="\n")


if __name__ == "__main__":
    with mysql_server() as mysql, mongo_server() as mongo:
        compare(mysql, mongo)
