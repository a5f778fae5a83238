"""The log table at two sizes, ten times apart, through `run` and the DAG: what grows, and what a row costs."""

import argparse
import sys
from pathlib import Path

import psutil

from airflow_rdb2mongo.report.text import table
from airflow_rdb2mongo.sandbox.airflow import airflow_home
from airflow_rdb2mongo.sandbox.mongo import mongo_server
from airflow_rdb2mongo.sandbox.mysql import mysql_server
from benchmarks import logs
from benchmarks.measure import describe, measure, median, stored_digest
from tests.dags import query


def server_cpu(source):
    with source.connect() as connection, connection.cursor() as cursor:
        cursor.execute("SELECT @@pid_file")
        return sum(psutil.Process(int(Path(cursor.fetchone()[0]).read_text())).cpu_times()[:2])


EMPTY_TASKS = """from airflow.sdk import DAG, task
with DAG("empty") as dag:
    task(lambda n: n, task_id="each").expand(n=task(lambda params: list(range(params["n"])), task_id="plan")())
"""


def cost_of_a_task(airflow):
    """Airflow's own CPU for a mapped task that does nothing."""
    (path := airflow.home / "dags" / "empty.py").write_text(EMPTY_TASKS)
    command = [sys.executable, "-m", "airflow", "dags", "test", "empty", "--conf"]
    few, many = (measure([*command, f'{{"n": {count}}}'], airflow.env).cpu for count in (1, 61))
    path.unlink()
    return (many - few) / 60


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="the smaller size: 1,000,000, or 100,000 if MongoDB is emulated")
    args = parser.parse_args()
    with mysql_server() as source, mongo_server() as target, airflow_home(source, target) as airflow:
        small = args.rows or (100_000 if target.emulated else 1_000_000)
        db, costs, on_source, tasks, a_task = target.connect().bench, {}, {}, {}, cost_of_a_task(airflow)
        for rows, rounds in ((1, 3), (small, 3), (10 * small, 1)):
            logs.generate(source, f"log{rows}", rows)
            (mapping := airflow.mappings / f"log{rows}.xml").write_text(logs.MAPPING.format(f"log{rows}"))
            commands = {
                "run": ["airflow_rdb2mongo", "run", mapping, "--source", source.url, "--target", target.url],
                "DAG": ["airflow", "dags", "test", f"rdb2mongo_log{rows}"],
            }
            digests = set()
            for name, command in commands.items():
                taken, before = [], server_cpu(source)
                for _ in range(rounds):
                    db.client.drop_database("bench")
                    taken.append(measure([sys.executable, "-m", *command], airflow.env))
                costs[name, rows], on_source[name, rows] = median(taken), (server_cpu(source) - before) / rounds
                digests.add((db.log.count_documents({}), stored_digest(db.log)))
            [(count,)] = query(airflow, f"SELECT COUNT(*) FROM task_instance WHERE dag_id = 'rdb2mongo_log{rows}'")
            tasks[rows] = count // rounds
            if [count for count, _ in digests] != [rows]:
                raise SystemExit("The contenders stored different documents.")
        sizes = {name: db.command("collStats", name) for name in ("log", "_rdb2mongo_chunks", "_rdb2mongo_parts")}

    def per_row(name, rows):
        """Less start-up: that of the command, and Airflow's of each further task."""
        starting = costs[name, 1].cpu + (tasks[rows] - tasks[1]) * a_task * (name == "DAG")
        return (costs[name, rows].cpu - starting) / rows * 1e6

    lines = [
        (
            name,
            rows,
            f"{per_row(name, rows):.1f}",
            f"{costs[name, 1].cpu:.1f}",
            f"{on_source[name, rows] / rows * 1e6:.1f}",
            f"{cost.wall:.0f}",
            round(cost.megabytes),
        )
        for (name, rows), cost in sorted(costs.items(), key=lambda item: item[0][0] == "DAG")
        if rows > 1
    ]
    large = 10 * small
    print(f"The log table, with verification; {describe(source, target)}")
    header = ("", "rows", "client CPU µs a row", "start-up CPU s", "source CPU µs a row", "wall s", "peak MB")
    print("\n".join(table(header, lines)))
    for name in commands:
        memory = costs[name, large].megabytes / costs[name, small].megabytes
        print(
            f"{name}, at ten times the rows: CPU a row x{per_row(name, large) / per_row(name, small):.2f}, memory "
            f"x{memory:.2f}"
        )
    print(f"The DAG's CPU against that of run: x{per_row('DAG', large) / per_row('run', large):.2f}")
    whole = (costs["DAG", large].cpu - costs["DAG", 1].cpu) / (costs["run", large].cpu - costs["run", 1].cpu)
    print(f"With the start-up of its {tasks[large] - tasks[1]} further tasks, {a_task:.2f} s each: x{whole:.2f}")
    print(
        f"Bytes a row: {sizes['log']['size'] // large} of document, "
        f"{(sizes['_rdb2mongo_chunks']['size'] + sizes['_rdb2mongo_parts']['size']) // large} of ledger"
    )


if __name__ == "__main__":
    main()
