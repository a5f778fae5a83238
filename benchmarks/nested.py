"""Two nested loads, side by side with a tuned script, DuckDB and the pandas recipe."""

import statistics

from airflow_rdb2mongo.demo.mysql import mysql_server
from benchmarks.contest import TUNED, against_scripts, arguments, contest_on, without
from benchmarks.floors import accounting_seconds, insert_seconds
from benchmarks.measure import show
from benchmarks.shapes import SHAPES

ROOTS = {"school": "student", "orders": "orders"}
UNVERIFIED, AGAIN = "run --no-verify", "run, nothing changed"


def compare(contest, shape, rows, args):
    run = contest.command("run")
    loaders = {
        "run": run,
        UNVERIFIED: contest.command("run", "--no-verify"),
        **contest.scripts(),
        "DuckDB": contest.peer("duck"),
        "pandas recipe": contest.peer("recipe"),
    }
    found = contest.race(shape, rows, args.rounds, without(loaders, args.without), without({AGAIN: run}, args.without))
    contest.show(f"{shape}: {rows:,} equal documents, medians of {args.rounds}", found, TUNED)
    ours, tuned = found["run"], found[TUNED]
    ratios = [
        *against_scripts(found, 0.65),
        ("source CPU with counts and orphan scans, of the script's", ours.net("source") / tuned.net("source"), 2.5),
        ("client CPU, of the script's", ours.net() / tuned.net(), ""),
    ]
    for peer, target in ((TUNED, 1 / 3), ("DuckDB", 1 / 3), ("pandas recipe", 1 / 20)):
        if UNVERIFIED in found and peer in found:
            ratio = found[UNVERIFIED].net() / found[peer].net()
            ratios.append((f"client CPU without verification, of that of: {peer}", f"{ratio:.3f}", target))
    if AGAIN in found:
        ratios.append(("wall when nothing changed, of the first run's", found[AGAIN].whole.wall / ours.whole.wall, 0.5))
    if args.floors:
        inserting = statistics.median(insert_seconds(contest) for _ in range(args.rounds))
        accounting = accounting_seconds(contest, contest.database(shape, rows), ROOTS[shape], loaders[UNVERIFIED])
        ratios += [
            (f"wall, of the {inserting:.1f} s for inserting encoded documents", ours.whole.wall / inserting, ""),
            ("source CPU for counts and orphan scans alone, of the script's", accounting / tuned.net("source"), ""),
        ]
    show(shape, ("", "ratio", "target"), [*ratios, ("ledger bytes a document", ours.whole.ledger / rows, "")])


def main():
    parser = arguments(__doc__, peers=["threads", "duckdb", "pandas", "no-verify", "again"])
    parser.add_argument("shapes", nargs="*", default=list(ROOTS))
    parser.add_argument("--rows", type=int)
    parser.add_argument("--floors", action="store_true", help="also time the inserts, and the source's counts, alone")
    args = parser.parse_args()
    with contest_on(mysql_server()) as contest:
        for shape in args.shapes:
            compare(contest, shape, args.rows or SHAPES[shape].rows, args)


if __name__ == "__main__":
    main()
