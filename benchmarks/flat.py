"""Flat tables with verification, side by side with scripts and ingestr, which do not verify."""

import argparse
import fcntl
import hashlib
import os
import socket
import struct
import sys
from pathlib import Path

from airflow_rdb2mongo.demo.mongo import mongo_server
from airflow_rdb2mongo.demo.mysql import mysql_server
from benchmarks.contest import TUNED, against_scripts, arguments, contest_on, without
from benchmarks.measure import measure, show
from benchmarks.shapes import SHAPES

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
COLUMNS = ("id", "app", "log_key", "log_value", "ctime")
AGAIN, CLUSTERED, UNVERIFIED = "run, nothing changed", "run, clustered", "run --no-verify"


def integer_ids(contest, rows, args):
    run = contest.command("run")
    loaders = {
        "run": run,
        CLUSTERED: contest.command("run", clustered=True),
        UNVERIFIED: contest.command("run", "--no-verify"),
        **contest.scripts(),
    }
    found = contest.race("flat", rows, args.rounds, without(loaders, args.without), without({AGAIN: run}, args.without))
    contest.show(f"flat: {rows:,} equal documents with integer ids, medians of {args.rounds}", found, TUNED)
    ratios = [
        *against_scripts(found, 0.85),
        ("wall when clustered, of the tuned script's", found[CLUSTERED].whole.wall / found[TUNED].whole.wall, 0.5),
        ("client CPU, of the tuned script's", found["run"].net() / found[TUNED].net(), 0.5),
    ]
    if UNVERIFIED in found:
        ratios.append(("the same without verification", found[UNVERIFIED].net() / found[TUNED].net(), ""))
    _show("flat", ratios, found, rows, 16)


def hashed_ids(contest, rows, args):
    def ingestr(database):
        command = [
            *(Path(sys.executable).with_name("ingestr"), "ingest", "--yes", "--progress", "log"),
            *("--source-uri", f"{contest.source.url}/{database}", "--source-table", f"{database}.log"),
            *("--dest-uri", contest.target.url, "--dest-table", "bench.log", "--incremental-strategy", "append"),
        ]
        return measure(command, source=contest.source)

    def values():
        """ingestr makes ids of its own, so only the columns are compared."""
        found = sorted(tuple(document[name] for name in COLUMNS) for document in contest.db.log.find())
        return hashlib.md5(repr(found).encode()).hexdigest()

    run = contest.command("run")
    loaders = without({"run": run, **contest.scripts(), "ingestr": ingestr}, args.without)
    found = contest.race("log", rows, args.rounds, loaders, without({AGAIN: run}, args.without), values)
    contest.show(f"log: {rows:,} rows with hashed ids, equal values, medians of {args.rounds}", found, TUNED)
    ratios = against_scripts(found, "")
    if "ingestr" in found:
        ratios.append(("wall, of ingestr's", found["run"].whole.wall / found["ingestr"].whole.wall, 1.0))
        ratios.append(("client CPU, of ingestr's", found["run"].net() / found["ingestr"].net(), 0.5))
    _show("log", ratios, found, rows, 30)


def _show(shape, ratios, found, rows, ledger_target):
    ours = found["run"].whole
    if AGAIN in found:
        ratios = [*ratios, ("wall when nothing changed, of the first run's", found[AGAIN].whole.wall / ours.wall, 0.5)]
    show(shape, ("", "ratio", "target"), [*ratios, ("ledger bytes a document", ours.ledger / rows, ledger_target)])


def main():
    comparisons = {"flat": integer_ids, "log": hashed_ids}
    parser = arguments(__doc__, peers=["threads", "ingestr", "no-verify", "again"])
    parser.add_argument("shapes", nargs="*", default=list(comparisons))
    parser.add_argument("--rows", type=int)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.isolated:  # ingestr sends telemetry, so all this runs in a network namespace with only loopback.
        with mysql_server(), mongo_server():  # They may have to be downloaded.
            pass
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *sys.orig_argv, "--isolated"])
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    with contest_on(mysql_server()) as contest:
        for shape in args.shapes:
            comparisons[shape](contest, args.rows or SHAPES[shape].rows, args)


if __name__ == "__main__":
    main()
