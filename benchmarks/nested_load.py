"""Student > mark[] > lesson, side by side with the tuned script and the pandas recipe.

Start-up is the same command's cost on one student; it is shown apart and taken off the client's CPU.
"""

import argparse
import platform
import sys
from pathlib import Path

from airflow_rdb2mongo.report.text import table
from airflow_rdb2mongo.sandbox.airflow import airflow_home
from airflow_rdb2mongo.sandbox.mongo import mongo_server
from airflow_rdb2mongo.sandbox.mysql import mysql_server
from benchmarks.measure import measure, median, stored_digest

HERE = Path(__file__).parent
OURS = "run --no-verify"
MAPPING = """<ETL><sdb>{}</sdb><tdb>bench</tdb><collection table="student">
  <embed table="mark" on="id"><embed table="lesson" on="lessonid"/></embed>
</collection></ETL>"""


def commands(source, target, airflow, database):
    mapping = airflow.mappings / f"{database}.xml"
    mapping.write_text(MAPPING.format(database))
    run = [sys.executable, "-m", "airflow_rdb2mongo", "run", mapping, "--source", source.url, "--target", target.url]
    peer = [source.url, target.url, database, "bench"]
    return {
        OURS: [*run, "--no-verify"],
        "tuned script": [sys.executable, HERE / "peers.py", "tuned_script", *peer],
        "pandas recipe": [sys.executable, HERE / "peers.py", "pandas_recipe", *peer],
        "run": run,
        "airflow dags test": [sys.executable, "-m", "airflow", "dags", "test", f"rdb2mongo_{database}"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=80_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with mysql_server() as source, mongo_server() as target, airflow_home(source, target) as airflow:
        client, costs, digests = target.connect(), {}, set()
        for database, students in (("tiny", 1), ("large", args.students)):
            source.run_script(
                f"CREATE DATABASE {database}; USE {database}; SET @students = {students};\n"
                + (HERE / "school.sql").read_text()
            )
            for _ in range(args.rounds):
                for name, command in commands(source, target, airflow, database).items():
                    client.drop_database("bench")
                    costs.setdefault((name, database), []).append(measure(command, airflow.env))
                    digests.add((database, stored_digest(client.bench.student)))
        if len(digests) != 2:
            raise SystemExit("The contenders stored different documents.")
    results = {name: (median(costs[name, "tiny"]), median(costs[name, "large"])) for name, _ in costs}
    work = {name: large.cpu - tiny.cpu for name, (tiny, large) in results.items()}
    rows = [
        (
            name,
            f"{work[name]:.2f}",
            f"{work[name] / work[OURS]:.1f}",
            f"{tiny.cpu:.2f}",
            f"{large.wall:.1f}",
            round(large.megabytes),
        )
        for name, (tiny, large) in results.items()
    ]
    print(
        f"{args.students:,} students x 25 marks, equal documents, medians of {args.rounds}; {platform.machine()}, "
        f"{source.flavour}"
    )
    print("MongoDB is emulated and sets the wall time: go by client CPU." if target.emulated else "MongoDB is native.")
    print("\n".join(table(("", "client CPU s", "ratio", "start-up CPU s", "wall s", "peak MB"), rows)))


if __name__ == "__main__":
    main()
