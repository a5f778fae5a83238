"""The log table with verification, side by side with ingestr, which does not verify."""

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
from benchmarks.contest import contest_on
from benchmarks.measure import measure, show
from benchmarks.shapes import SHAPES

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
COLUMNS = ("id", "app", "log_key", "log_value", "ctime")
AGAIN = "run, nothing changed"


def compare(contest, rows, rounds):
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
    found = contest.race("log", rows, rounds, {"run": run, "ingestr": ingestr}, {AGAIN: run}, values)
    contest.show(f"log: {rows:,} rows, equal values, medians of {rounds}", found, "run")
    ratios = [
        ("client CPU, of ingestr's", found["run"].net() / found["ingestr"].net(), 0.5),
        ("wall when nothing changed, of the first run's", found[AGAIN].net("wall") / found["run"].net("wall"), 0.5),
    ]
    show("log", ("", "ratio", "target"), ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=SHAPES["log"].rows)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.isolated:  # ingestr sends telemetry, so all this runs in a network namespace with only loopback.
        with mysql_server(), mongo_server():  # They may have to be downloaded.
            pass
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *sys.orig_argv, "--isolated"])
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    with contest_on(mysql_server()) as contest:
        compare(contest, args.rows, args.rounds)


if __name__ == "__main__":
    main()
