"""The example log table at two sizes, ten times apart, through `run` and the DAG: what grows, and what a row costs.

With --one, a single load through `run` instead, of 10 million documents.
"""

from airflow_rdb2mongo.demo.mysql import mysql_server
from benchmarks.contest import arguments, contest_on, without
from benchmarks.measure import describe, show
from benchmarks.shapes import SHAPES


def one_load(contest, shape, rows, clustered):
    loaders = {"run": contest.command("run", clustered=clustered)}
    cost = contest.race(shape, rows, 1, loaders, start_up=False)["run"].whole
    figures = [
        ("wall s", cost.wall),
        ("documents a second", round(rows / cost.wall)),
        ("client CPU µs a row", cost.cpu / rows * 1e6),
        ("source CPU µs a row", cost.source / rows * 1e6),
        ("peak MB", round(cost.megabytes)),
        ("bytes a document", contest.stored_bytes() / rows),
        ("ledger MB", cost.ledger / 2**20),
        ("ledger bytes a document", cost.ledger / rows),
    ]
    title = f"{shape}{', clustered' if clustered else ''}: {rows:,} documents, with verification and start-up"
    show(f"{title}; {describe(contest.source, contest.target)}", ("", ""), figures)


def growth(contest, small, args):
    large, loaders = 10 * small, without({"run": contest.command("run"), "DAG": contest.dag}, args.without)
    sizes = (small, args.rounds), (large, 1)
    found = {rows: contest.race("log_example", rows, rounds, loaders) for rows, rounds in sizes}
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
    if "DAG" in loaders:
        ratios.append(("the DAG's CPU, of run's", found[large]["DAG"].net() / found[large]["run"].net(), 1.3))
    document, ledger = contest.stored_bytes() // large, round(found[large]["run"].whole.ledger / large)
    show(f"Bytes a row: {document} of document, {ledger} of ledger", ("", "ratio", "target"), ratios)


def main():
    parser = arguments(__doc__, peers=["dag"])
    parser.add_argument("--rows", type=int, help="the smaller size: 1,000,000, or 100,000 if MongoDB is emulated")
    parser.add_argument("--one", nargs="?", const="flat", choices=SHAPES, metavar="SHAPE", help="--rows is its size")
    parser.add_argument("--clustered", action="store_true", help="with --one: into a clustered collection")
    args = parser.parse_args()
    with contest_on(mysql_server()) as contest:
        if args.one:
            one_load(contest, args.one, args.rows or 10_000_000, args.clustered)
        else:
            growth(contest, args.rows or (100_000 if contest.target.emulated else 1_000_000), args)


if __name__ == "__main__":
    main()
