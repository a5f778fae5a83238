"""Two nested loads, side by side with a tuned script, DuckDB and the pandas recipe."""

import argparse
import statistics

from airflow_rdb2mongo.demo.mysql import mysql_server
from benchmarks.contest import contest_on
from benchmarks.floors import accounting_seconds, insert_seconds
from benchmarks.measure import show
from benchmarks.shapes import SHAPES

ROOTS = {"school": "student", "orders": "orders"}
OURS, AGAIN = "run --no-verify", "run, nothing changed"


def compare(contest, shape, rows, rounds):
    loaders = {
        "run": contest.command("run"),
        OURS: contest.command("run", "--no-verify"),
        "tuned script": contest.peer("tuned"),
        "DuckDB": contest.peer("duck"),
        "pandas recipe": contest.peer("recipe"),
    }
    found = contest.race(shape, rows, rounds, loaders, {AGAIN: loaders["run"]})
    inserting = statistics.median(insert_seconds(contest) for _ in range(rounds))
    accounting = accounting_seconds(contest, contest.database(shape, rows), ROOTS[shape], loaders[OURS])
    contest.show(f"{shape}: {rows:,} equal documents, medians of {rounds}", found, OURS)
    ours, tuned = found[OURS], found["tuned script"]
    ratios = [
        ("client CPU, of the faster script's", ours.net() / min(tuned.net(), found["DuckDB"].net()), 1 / 3),
        ("client CPU, of the pandas recipe's", f"{ours.net() / found['pandas recipe'].net():.3f}", 1 / 20),
        (f"wall, of the {inserting:.1f} s for encoded documents", ours.net("wall") / inserting, 1.2),
        ("source CPU for reading, of plain SELECTs'", (ours.net("source") - accounting) / tuned.net("source"), 1.5),
        ("source CPU for counts and orphan scans, likewise", accounting / tuned.net("source"), ""),
        ("wall when nothing changed, of the first run's", found[AGAIN].net("wall") / found["run"].net("wall"), 0.5),
    ]
    show(shape, ("", "ratio", "target"), ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(ROOTS))
    parser.add_argument("--rows", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with contest_on(mysql_server()) as contest:
        for shape in args.shapes:
            compare(contest, shape, args.rows or SHAPES[shape].rows, args.rounds)


if __name__ == "__main__":
    main()
