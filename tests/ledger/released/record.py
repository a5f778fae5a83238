"""Record the target databases that a release leaves, for `test_ledger_format`.

In a checkout of that release: PYTHONPATH=. python PATH/TO/record.py FOLDER
"""

import sys
import tempfile
from pathlib import Path

from airflow_rdb2mongo.live import settle
from airflow_rdb2mongo.sandbox.mongo import mongo_server
from airflow_rdb2mongo.sandbox.mysql import mysql_server
from airflow_rdb2mongo.target import parts
from bson import json_util

from tests.world import World

HERE = Path(__file__).parent


def record(world, path):
    dump = {name: list(world.db[name].find()) for name in sorted(world.db.list_collection_names())}
    for each in (each for each in dump["_rdb2mongo"] if "head" in each):
        each["head"]["source"]["server"] = "recorded"
    said = {"status": world.cli("status", "--json").json, "rejects": world.cli("rejects").out}
    said["status"].pop("mapping")
    path.write_text(json_util.dumps(said | {"target": dump}, json_options=json_util.CANONICAL_JSON_OPTIONS) + "\n")


def main(folder):
    settle.SMALL_ROWS, parts._INLINE_BYTES = 0, 1500  # So that there are patches and parts.
    with (
        mysql_server() as source,
        mongo_server() as mongo,
        tempfile.TemporaryDirectory() as scratch,
        World(source, mongo, Path(scratch)) as world,
    ):
        world.numbers(120)
        world.sql((HERE / "source.sql").read_text())
        world.map((HERE / "collections.xml").read_text())
        world.cli("throttle", "--max-rows-per-second", 1)
        world.run("--chunk-rows", 4, "--for", "3s", status=3)
        record(world, folder / "paused.json")
        world.cli("throttle", "--max-rows-per-second", 0)
        world.run("--chunk-rows", 4, "--collections", "visit")
        world.run("--chunk-rows", 100)
        record(world, folder / "loaded.json")
        world.sql((HERE / "changes.sql").read_text())
        world.sync()
        record(world, folder / "synced.json")
        world.cli("cutover", "--quiet-for", "0s", "--accept-rejects")
        record(world, folder / "sealed.json")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
