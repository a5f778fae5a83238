"""The blog example's posts, side by side with a plain script; and the memory of aggregates over one parent's rows."""

import argparse

from bson import Decimal128

from airflow_rdb2mongo.demo.mysql import mysql_server
from benchmarks.contest import contest_on
from benchmarks.measure import show
from benchmarks.shapes import SHAPES

FEW = 10


def cpu_ratio(contest, posts, rounds):
    loaders = {
        "run": contest.command("run"),
        "run --no-verify": contest.command("run", "--no-verify"),
        "plain script": contest.peer("plain"),
    }
    found = contest.race("blog", posts, rounds, loaders)
    contest.show(f"blog: {posts:,} equal documents, medians of {rounds}", found, "plain script")
    return found["run"].net() / found["plain script"].net()


def peak_megabytes(contest, children, rounds):
    found = contest.race("aggregates", children, rounds, {"run": contest.command("run")})
    parent = contest.db.meter.find_one()
    if (parent["readings"], parent["total"]) != (children, Decimal128(f"{children * (children + 1) // 2}.00")):
        raise SystemExit(f"The aggregates of {children:,} rows are wrong.")
    return found["run"].whole.megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=SHAPES["blog"].rows, help="posts")
    parser.add_argument("--children", type=int, default=SHAPES["aggregates"].rows, help="the one parent's rows")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with contest_on(mysql_server()) as contest:
        cpu = cpu_ratio(contest, args.rows, args.rounds)
        few, many = (peak_megabytes(contest, children, args.rounds) for children in (FEW, args.children))
    show("Aggregates over one parent", ("children", "peak MB"), [(FEW, round(few)), (args.children, round(many))])
    ratios = [
        ("client CPU with verification, of the plain script's", cpu, 0.5),
        (f"memory with {args.children:,} children, of that with {FEW}", many / few, 1.1),
    ]
    show("models", ("", "ratio", "target"), ratios)


if __name__ == "__main__":
    main()
