"""Student > mark[] > lesson, side by side with the tuned script and the pandas recipe."""

import argparse
import sys
from pathlib import Path

from airflow_rdb2mongo.sandbox.airflow import airflow_home
from airflow_rdb2mongo.sandbox.mongo import mongo_server
from airflow_rdb2mongo.sandbox.mysql import mysql_server
from benchmarks.measure import describe, measure, report, stored_digest

HERE = Path(__file__).parent
MAPPING = """<ETL><sdb>{}</sdb><tdb>bench</tdb><collection table="student">
  <embed table="mark" on="id"><embed table="lesson" on="lessonid"/></embed>
</collection></ETL>"""


def commands(source, target, airflow, database):
    mapping = airflow.mappings / f"{database}.xml"
    mapping.write_text(MAPPING.format(database))
    run = [sys.executable, "-m", "airflow_rdb2mongo", "run", mapping, "--source", source.url, "--target", target.url]
    peer = [source.url, target.url, database, "bench"]
    return {
        "run --no-verify": [*run, "--no-verify"],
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
    print(
        f"{args.students:,} students x 25 marks, equal documents, medians of {args.rounds}; {describe(source, target)}"
    )
    print(report(costs))


if __name__ == "__main__":
    main()
