"""SIGKILL `run` at random moments, over passes that insert, update and delete; then compare with the oracle."""

import argparse
import random
import subprocess
import time

from airflow_rdb2mongo.demo.mongo import mongo_server
from airflow_rdb2mongo.demo.mysql import mysql_server
from airflow_rdb2mongo.demo.process import scratch
from tests.world import World

MAPPING = """<collection table="p" chunk-by="at" max-rejects="100%">
  <embed table="c" on="p=id"><field name="v"><check min="1"/></field></embed>
</collection>"""


def epoch(world):
    return (world.db["_rdb2mongo"].find_one({"_id": "format"}) or {}).get("epoch")


def pass_started(world):
    return world.db["_rdb2mongo"].find_one({"_id": "collection$p"})["head"]["started_at"]


def killed(world, after_seconds):
    """Whether the kill came before the run's end. The time counts from when it takes the lease."""
    before = epoch(world)
    with subprocess.Popen(world.process("run", "--chunk-rows", 100), stdout=subprocess.DEVNULL) as process:
        while epoch(world) == before and process.poll() is None:
            time.sleep(0.02)
        try:
            if process.wait(after_seconds):
                raise SystemExit("A run failed.")
        except subprocess.TimeoutExpired:
            process.kill()
    return process.returncode != 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    chance, kills, passes = random.Random(args.seed), 0, 0
    with (
        mysql_server() as source,
        mongo_server() as target,
        scratch("kills") as folder,
        World(source, target, folder) as world,
    ):
        world.numbers(4000)
        world.sql(
            """CREATE TABLE p (id INT PRIMARY KEY, at INT, KEY (at));
               CREATE TABLE c (id INT PRIMARY KEY, p INT, v INT, KEY (p));
               INSERT INTO p SELECT n, n DIV 3 FROM numbers WHERE n <= 1000;
               INSERT INTO c SELECT n, n DIV 3, n % 90 FROM numbers"""
        )
        world.map(MAPPING)
        started = time.monotonic()
        world.run("--chunk-rows", 100)
        longest = (time.monotonic() - started) * 0.6
        while kills < args.kills:
            passes += 1
            world.sql(
                f"""DELETE FROM p WHERE RAND({passes}) < 0.04; UPDATE c SET v = (v + 1) % 90 WHERE RAND({passes}) < 0.1;
                    UPDATE p SET at = (at + 170) % 340 WHERE RAND({passes} + id) < 0.01;
                    INSERT IGNORE INTO p SELECT n, n DIV 3 FROM numbers
                        WHERE n <= 1100 AND RAND({passes + 999}) < 0.3"""
            )
            if passes % 3 == 0:
                world.db.p.drop()
            reach, earlier = longest, pass_started(world)
            while killed(world, chance.uniform(0, reach)):
                kills, reach = kills + 1, reach * 1.15
                # After a kill that came before the new pass was opened, "done" is still said of the earlier one.
                if pass_started(world) != earlier and world.cli("status", "--json").collection["state"] == "done":
                    break
            world.assert_matches_oracle()
    print(f"{kills} kills over {passes} passes; after each pass the documents and the row account equal the oracle's")


if __name__ == "__main__":
    main()
