"""Many small tables with both servers far away, where round trips set the time."""

from airflow_rdb2mongo.demo.mysql import mysql_server
from benchmarks.contest import THREADED, TUNED, arguments, contest_on, without
from benchmarks.measure import show
from benchmarks.relay import relayed

IDLE = "sync with nothing to do"
TARGETS = {"run": 1.0, IDLE: 0.5, "status": 0.25}


def main():
    parser = arguments(__doc__, peers=["threads"])
    parser.add_argument("--tables", type=int, default=60)
    parser.add_argument("--ms", type=float, default=40, help="what a round trip to either server takes")
    args = parser.parse_args()
    with (
        contest_on(mysql_server()) as contest,
        relayed(contest.source, args.ms / 1000) as contest.source_url,
        relayed(contest.target, args.ms / 1000) as contest.target_url,
    ):
        loaders = without({"run": contest.command("run"), **contest.scripts()}, args.without)
        sync = contest.command("sync")
        readers = {"first sync": sync, IDLE: sync, "status": contest.command("status")}
        found = contest.race("tables", args.tables, args.rounds, loaders, readers, start_up=False)
        title = f"{args.tables} tables of 10 rows, {args.ms:g} ms away, medians of {args.rounds}"
        contest.show(title, found, TUNED)
    walls = {name: each.whole.wall for name, each in found.items()}
    ratios = [(f"{name}: wall, of the tuned script's", walls[name] / walls[TUNED], to) for name, to in TARGETS.items()]
    if THREADED in walls:
        ratios.append(("run: wall, of the script's with threads", walls["run"] / walls[THREADED], ""))
    show("far", ("", "ratio", "target"), ratios)


if __name__ == "__main__":
    main()
