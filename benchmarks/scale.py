"""The example log table at two sizes, ten times apart, through `run` and the DAG: what grows, and what a row costs."""

import argparse

from airflow_rdb2mongo.demo.mysql import mysql_server
from benchmarks.contest import contest_on
from benchmarks.measure import describe, show


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="the smaller size: 1,000,000, or 100,000 if MongoDB is emulated")
    args = parser.parse_args()
    with contest_on(mysql_server()) as contest:
        small = args.rows or (100_000 if contest.target.emulated else 1_000_000)
        large, loaders = 10 * small, {"run": contest.command("run"), "DAG": contest.dag}
        found = {rows: contest.race("log_example", rows, rounds, loaders) for rows, rounds in ((small, 3), (large, 1))}
        log, *ledger = (
            contest.db.command("collStats", name)["size"] for name in ("log", "_rdb2mongo_chunks", "_rdb2mongo_parts")
        )
    show(
        f"The log table, with verification; {describe(contest.source, contest.target)}",
        ("", "rows", "client CPU µs a row", "source CPU µs a row", "Airflow's CPU s", "wall s", "peak MB"),
        [
            (
                *(name, rows, each.net() / rows * 1e6, each.net("source") / rows * 1e6),
                *(each.whole.airflow, round(each.whole.wall), round(each.whole.megabytes)),
            )
            for name in loaders
            for rows, each in ((rows, found[rows][name]) for rows in found)
        ],
    )
    ratios = []
    for name in loaders:
        less, more = found[small][name], found[large][name]
        ratios.append((f"{name}: CPU a row at ten times the rows", more.net() / less.net() / 10, 1.15))
        ratios.append((f"{name}: memory at ten times the rows", more.whole.megabytes / less.whole.megabytes, 1.25))
    ratios.append(("the DAG's CPU, of run's", found[large]["DAG"].net() / found[large]["run"].net(), 1.3))
    show(f"Bytes a row: {log // large} of document, {sum(ledger) // large} of ledger", ("", "ratio", "target"), ratios)


if __name__ == "__main__":
    main()
