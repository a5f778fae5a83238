"""Contenders side by side on one shape. Each also runs on a single row, which is its start-up."""

import argparse
import hashlib
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace

from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS

from airflow_rdb2mongo.demo.airflow import airflow_home
from airflow_rdb2mongo.demo.mongo import mongo_server
from airflow_rdb2mongo.engine.defaults import WORKERS
from benchmarks.measure import Cost, describe, measure, median, show
from benchmarks.shapes import SHAPES

TUNED, THREADED = "tuned script", f"tuned script, {WORKERS} threads"
# What `--without` calls the contenders that can be left out.
OPTIONAL = {
    "threads": THREADED,
    "duckdb": "DuckDB",
    "pandas": "pandas recipe",
    "no-verify": "run --no-verify",
    "again": "run, nothing changed",
    "ingestr": "ingestr",
    "dag": "DAG",
}
TIMED_DAGS = """import os, time
from airflow_rdb2mongo.dag import create_dags

def note(sign):
    with open(os.path.expandvars("$AIRFLOW_HOME/cpu"), "a") as file:
        print(sign * time.process_time(), file=file)

globals().update(create_dags(default_args={"pre_execute": lambda _: note(-1), "post_execute": lambda *_: note(1)}))
"""


@dataclass(frozen=True)
class Standing:
    start_up: Cost
    whole: Cost

    def net(self, name="cpu"):
        return getattr(self.whole, name) - getattr(self.start_up, name)


class Contest:
    """A contender takes the name of a generated database, and gives its `Cost`."""

    def __init__(self, source, target, airflow):
        self.source, self.target, self.airflow, self.db = source, target, airflow, target.connect().bench
        self.source_url, self.target_url, self._made = source.url, target.url, {}
        airflow.env.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package does not compile at each start.
        (airflow.home / "dags" / "rdb2mongo.py").write_text(TIMED_DAGS)

    def database(self, shape, rows):
        name = f"{shape}_{rows}"
        if name not in self._made:
            SHAPES[shape].generate(self.source, name, rows)
            self._made[name] = shape, rows
        return name

    def mapping(self, database, clustered=False):
        """The only one, so that Airflow parses no others."""
        for other in self.airflow.mappings.iterdir():
            other.unlink()
        path, (shape, rows) = self.airflow.mappings / f"{database}.xml", self._made[database]
        text = SHAPES[shape].mapping(self.source, database, rows)
        path.write_text(text.replace("<collection ", '<collection clustered="true" ') if clustered else text)
        return path

    def _python(self, *arguments):
        return measure([sys.executable, "-m", *arguments], self.airflow.env, self.source)

    def command(self, verb, *options, clustered=False):
        def run(database):
            servers = "--source", self.source_url, "--target", self.target_url
            cost = self._python("airflow_rdb2mongo", verb, self.mapping(database, clustered), *servers, *options)
            return replace(cost, ledger=self.stored_bytes(ledger=True))

        return run

    def scripts(self):
        return {TUNED: self.peer("tuned"), THREADED: self.peer("tuned", str(WORKERS))}

    def peer(self, name, *options):
        def run(database):
            urls = f"{self.source_url}/{database}", self.target_url
            return self._python("benchmarks.peers", name, self._made[database][0], *urls, *options)

        return run

    def dag(self, database):
        """Its client CPU is that inside the tasks' `execute`."""
        self.mapping(database)
        (noted := self.airflow.home / "cpu").write_text("")
        cost = self._python("airflow", "dags", "test", f"rdb2mongo_{database}")
        inside = sum(map(float, noted.read_text().split()))
        return replace(cost, cpu=inside, airflow=cost.cpu - inside)

    def collections(self):
        names = sorted(name for name in self.db.list_collection_names() if not name.startswith("_"))
        return [self.db.get_collection(name, DEFAULT_RAW_BSON_OPTIONS) for name in names]

    def stored_bytes(self, ledger=False):
        """Of the documents or of the ledger, as BSON, before MongoDB compresses them."""
        names = (name for name in self.db.list_collection_names() if name.startswith("_rdb2mongo") == ledger)
        return sum(self.db.command("collStats", name)["size"] for name in names)

    def digest(self):
        digest = hashlib.md5()
        for collection in self.collections():
            for batch in collection.find_raw_batches().sort("_id"):
                digest.update(batch)
        return digest.hexdigest()

    def _writes(self):
        stats = (next(each.aggregate([{"$collStats": {"latencyStats": {}}}])) for each in self.collections())
        return sum(each["latencyStats"]["writes"]["ops"] for each in stats)

    def race(self, shape, rows, rounds, loaders, readers=None, digest=None, start_up=True):
        """The `loaders` start on an empty target and must store the same. The `readers` follow the first of them."""
        costs = {}
        for database in [self.database(shape, size) for size in ((1, rows) if start_up else (rows,))]:
            digests = set()
            for turn in range(rounds):
                for place, (name, load) in enumerate(loaders.items()):
                    self.db.client.drop_database(self.db)
                    costs.setdefault(name, {}).setdefault(database, []).append(load(database))
                    if turn == 0 and len(loaders) > 1:
                        digests.add((digest or self.digest)())
                    for reader, read in readers.items() if readers and place == 0 else ():
                        before = self._writes()
                        costs.setdefault(reader, {}).setdefault(database, []).append(read(database))
                        if self._writes() != before:
                            raise SystemExit(f"{reader} wrote to the collections.")
            if len(digests) > 1:
                raise SystemExit(f"The contenders stored different documents of {database}.")
        unmeasured = [] if start_up else [Cost(0, 0)]
        return {name: Standing(*unmeasured, *map(median, sizes.values())) for name, sizes in costs.items()}

    def show(self, title, standings, base):
        rows = [
            (
                name,
                *(each.whole.wall, each.whole.wall / standings[base].whole.wall, each.net(), each.net("source")),
                *(round(each.whole.megabytes), each.start_up.cpu + each.start_up.airflow),
            )
            for name, each in standings.items()
        ]
        header = ("", "wall s, with start-up", "ratio", "client CPU s", "source CPU s", "peak MB", "start-up CPU s")
        show(f"{title}; {describe(self.source, self.target)}", header, rows)


def arguments(description, peers=(), rounds=3):
    """A parser with the options that the benchmarks share. `peers` are those of OPTIONAL that take part."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=rounds)
    if peers:
        parser.add_argument("--without", nargs="+", choices=peers, default=[], help="contenders to leave out")
    return parser


def without(contenders, left_out):
    return {name: each for name, each in contenders.items() if name not in map(OPTIONAL.get, left_out)}


def against_scripts(found, wall_target):
    """The rows that a load's ratios begin with. Wall times have verification and start-up in them."""
    wall = found["run"].whole.wall
    ratios = [("wall, of the tuned script's", wall / found[TUNED].whole.wall, wall_target)]
    if THREADED in found:
        ratios.append(("wall, of the script's with threads", wall / found[THREADED].whole.wall, ""))
    return ratios


@contextmanager
def contest_on(server):
    with server as source, mongo_server() as target, airflow_home(source, target) as airflow:
        yield Contest(source, target, airflow)
