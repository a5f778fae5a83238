"""What costs the same however little there is to do."""

import subprocess
import sys
from pathlib import Path
from statistics import median as middle

from airflow_rdb2mongo.demo.mysql import mysql_server
from benchmarks.contest import contest_on
from benchmarks.measure import describe, measure, median, show
from benchmarks.shapes import SHAPES

ROUNDS, MAPPINGS = 7, 100
# Airflow's DAG processor has imported Airflow before it comes to a file.
PARSE = f"""import time
from airflow.dag_processing.dagbag import DagBag
started = time.monotonic()
assert len(DagBag().dags) == {MAPPINGS}
print(time.monotonic() - started)
"""


def main():
    with contest_on(mysql_server()) as contest:
        usage = median(measure([Path(sys.executable).with_name("rdb2mongo"), "--help"]) for _ in range(ROUNDS))
        three_rows = contest.race("school", 3, ROUNDS, {"run": contest.command("run")})["run"].whole
        for number in range(1, MAPPINGS):
            mapping = SHAPES[("school", "orders", "rules")[number % 3]].mapping(contest.source, f"d{number}", 1)
            (contest.airflow.mappings / f"m{number}.xml").write_text(mapping)
        parse = [sys.executable, "-c", PARSE]
        parsing = middle(float(subprocess.check_output(parse, env=contest.airflow.env).split()[-1]) for _ in range(3))
    rows = [
        ("--help", usage.wall, usage.cpu, 0.2),
        ("run, three students", three_rows.wall, three_rows.cpu, 1.5),
        (f"Airflow parses {MAPPINGS} mappings", parsing, "", 2.0),
    ]
    show(f"Medians; {describe(contest.source, contest.target)}", ("", "wall s", "client CPU s", "target"), rows)


if __name__ == "__main__":
    main()
