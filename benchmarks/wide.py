"""Other shapes, each through `run`, `verify` and the DAG, side by side with a plain script."""

from airflow_rdb2mongo.demo.mysql import mysql_server
from benchmarks.contest import arguments, contest_on
from benchmarks.measure import describe, show
from benchmarks.shapes import SHAPES
from tests.servers.postgres import postgres_server

ON_MYSQL = ("columns", "levels", "blobs", "json", "keys", "lookup", "rules", "rejects", "tables")
HEADER = (
    *("", "rows", "load CPU s", "script's", "load wall s", "script's", "source CPU s", "script's"),
    *("verify CPU s", "script's", "DAG CPU s", "peak MB"),
)


def dag_cpu(contest, shape, rows):
    digest = contest.digest()
    dag = contest.race(shape, rows, 1, {"DAG": contest.dag})["DAG"]
    if contest.digest() != digest:
        raise SystemExit(f"The DAG stored other documents of {shape}.")
    return dag.net()


def compare(contest, shape, rows, args):
    loaders = {"load": contest.command("run", "--no-verify"), "script": contest.peer("plain")}
    readers = {"verify": contest.command("verify"), "script's verify": contest.peer("plain", "verify")}
    found = contest.race(shape, rows, args.rounds, loaders, readers)
    return (
        *(shape, rows),
        *(found[who].net(name) for name in ("cpu", "wall", "source") for who in loaders),
        *(found[who].net() for who in readers),
        "" if "dag" in args.without else dag_cpu(contest, shape, rows),
        round(max(found[who].whole.megabytes for who in ("load", "verify"))),
    )


def main():
    parser = arguments(__doc__, peers=["dag"])
    parser.add_argument("shapes", nargs="*", default=[*ON_MYSQL, "postgres"])
    parser.add_argument("--rows", type=int)
    args = parser.parse_args()
    on_mysql = [shape for shape in args.shapes if shape != "postgres"]
    on_postgres = ["orders"] if "postgres" in args.shapes else []
    for server, shapes in ((mysql_server, on_mysql), (postgres_server, on_postgres)):
        if shapes:
            with contest_on(server()) as contest:
                rows = [compare(contest, shape, args.rows or SHAPES[shape].rows, args) for shape in shapes]
            show(f"Equal documents, medians of {args.rounds}; {describe(contest.source, contest.target)}", HEADER, rows)


if __name__ == "__main__":
    main()
