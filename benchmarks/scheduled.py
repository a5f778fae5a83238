"""The DAG under a real scheduler with LocalExecutor, side by side with `run`. Both verify."""

import secrets
import time
from datetime import datetime
from functools import partial

from airflow_rdb2mongo.demo.mysql import mysql_server
from benchmarks.contest import arguments, contest_on
from benchmarks.measure import Cost, describe, show
from benchmarks.shapes import SHAPES
from tests.dags import Ui, task_logs

# Each look costs the API server CPU that the load could have had.
_LOOK_SECONDS = 3


def scheduled(contest, database):
    """Its wall time is from the trigger to the run's end, as Airflow recorded them. Airflow is up before that."""
    contest.mapping(database)
    with contest.airflow.serving():
        ui = Ui(contest.airflow, f"rdb2mongo_{database}", secrets.token_hex(4))
        ui.trigger()
        while (run := ui.http.get(ui.run).json())["state"] not in ("success", "failed"):
            time.sleep(_LOOK_SECONDS)
    if run["state"] == "failed":
        raise SystemExit(f"The DAG failed:\n{task_logs(contest.airflow)[-3000:]}")
    return Cost(0, (datetime.fromisoformat(run["end_date"]) - datetime.fromisoformat(run["queued_at"])).total_seconds())


def main():
    parser = arguments(__doc__, rounds=1)
    parser.add_argument("--shape", choices=SHAPES, default="school")
    parser.add_argument("--rows", type=int, default=800_000, help="enough for a load of some minutes")
    parser.add_argument("--parallelism", type=int, default=4, help="tasks that Airflow runs at once")
    args = parser.parse_args()
    with contest_on(mysql_server()) as contest:
        contest.airflow.env["AIRFLOW__CORE__PARALLELISM"] = str(args.parallelism)
        loaders = {"run": contest.command("run"), "DAG": partial(scheduled, contest)}
        found = contest.race(args.shape, args.rows, args.rounds, loaders, start_up=False)
    run, dag = (found[name].whole.wall for name in loaders)
    title = f"{args.shape}: {args.rows:,} equal documents, medians of {args.rounds}"
    header = ("run's wall s", "the DAG's", "ratio", "target")
    show(f"{title}; {describe(contest.source, contest.target)}", header, [(run, dag, dag / run, 1.3)])


if __name__ == "__main__":
    main()
