"""Change capture: how soon a change arrives with `sync --follow`, and what catching up costs at two table sizes."""

import argparse
import random
import statistics
import subprocess
import threading
import time

from airflow_rdb2mongo.demo.mongo import mongo_server
from airflow_rdb2mongo.demo.mysql import mysql_server
from airflow_rdb2mongo.demo.process import scratch
from airflow_rdb2mongo.report.text import table
from benchmarks.measure import describe, measure
from tests.world import World

MAPPING = """<collection table="orders">
  <embed name="lines" table="line" on="order_id=id"><embed table="product" on="id=product_id"/></embed>
</collection>"""
RATE, SECONDS, PROBE_EVERY = 500, 30, 25


def generate(world, orders):
    world.numbers(1000)
    world.sql(
        f"""CREATE TABLE product (id INT PRIMARY KEY, name VARCHAR(30));
        CREATE TABLE orders (id INT PRIMARY KEY, placed DATETIME, stamp DOUBLE);
        CREATE TABLE line (id INT PRIMARY KEY, order_id INT, product_id INT, price DECIMAL(8,2), KEY (order_id));
        INSERT INTO product SELECT n, CONCAT('Product ', n) FROM numbers;
        INSERT INTO orders SELECT a.n + 1000 * (b.n - 1), '2024-01-01', 0 FROM numbers a, numbers b
          WHERE b.n <= {orders // 1000};
        INSERT INTO line SELECT 2 * id - n + 1, id, 1 + id % 1000, 9.5 FROM orders, numbers WHERE n <= 2"""
    )
    world.map(MAPPING)
    world.run()


class Application:
    """Each change is one row and a transaction of its own, anywhere in the tables."""

    def __init__(self, world, orders):
        self.connection, self.rng = world.source.connect(database=world.name), random.Random(1)
        self.orders, self.next_id = orders, 10 * orders

    def change(self):
        order, kind = self.rng.randint(1, self.orders), self.rng.random()
        self.next_id += 1
        self.connection.query(
            f"UPDATE orders SET placed = placed + INTERVAL 1 SECOND WHERE id = {order}"
            if kind < 0.35
            else f"UPDATE line SET price = price + 1 WHERE id = {2 * order}"
            if kind < 0.7
            else f"INSERT INTO line VALUES ({self.next_id}, {order}, 1, 1)"
            if kind < 0.85
            else f"INSERT INTO orders VALUES ({self.next_id}, NOW(), 0)"
        )

    def probe(self):
        """A change whose arrival can be seen."""
        order, stamp = self.rng.randint(1, self.orders), time.time()
        self.connection.query(f"UPDATE orders SET stamp = {stamp!r} WHERE id = {order}")
        return order, stamp


def catch_up(world, application, changes):
    """Client CPU seconds, beyond those of a sync with one change."""
    costs = []
    for count in (1, changes):
        for _ in range(count):
            application.change()
        costs.append(measure(world.process("sync")).cpu)
    return costs[1] - costs[0]


def delays(world, application):
    waiting, found, ended = [], [], threading.Event()

    def watch():
        while waiting or not ended.is_set():
            asked = list(waiting)
            stored = {
                each["_id"]: each["stamp"] for each in world.db.orders.find({"_id": {"$in": [o for o, _ in asked]}})
            }
            for order, stamp in asked:
                if stored[order] >= stamp:
                    found.append(time.time() - stamp)
                    waiting.remove((order, stamp))
            time.sleep(0.05)

    with subprocess.Popen(world.process("sync", "--follow"), stderr=subprocess.PIPE) as follower:
        follower.stderr.readline()
        (watcher := threading.Thread(target=watch)).start()
        began = time.monotonic()
        for number in range(RATE * SECONDS):
            time.sleep(max(began + number / RATE - time.monotonic(), 0))
            application.change() if number % PROBE_EVERY else waiting.append(application.probe())
        rate = RATE * SECONDS / (time.monotonic() - began)
        ended.set()
        watcher.join()
        follower.terminate()
    return rate, found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=20_000, help="the smaller size, a multiple of 1,000")
    parser.add_argument("--changes", type=int, default=10_000)
    parser.add_argument("--flavour", choices=["mariadb", "mysql"])
    args, rows = parser.parse_args(), []
    if args.orders < 1000 or args.orders % 1000:
        parser.error("--orders must be a multiple of 1,000")
    with mysql_server(flavour=args.flavour) as source, mongo_server() as target, scratch("sync") as folder:
        for orders in (args.orders, 10 * args.orders):
            with World(source, target, folder) as world:
                generate(world, orders)
                application = Application(world, orders)
                rates = [
                    round(count / catch_up(world, application, count)) for count in (args.changes, 3 * args.changes)
                ]
                rate, found = delays(world, application)
                world.sync()
                if world.cli("verify", "--json").collection["in_flight"]:
                    raise SystemExit("Some changes did not arrive.")
                middle, late = statistics.median(found), statistics.quantiles(found, n=20)[-1]
                rows.append((orders, *rates, round(rate), f"{middle:.2f}", f"{late:.2f}"))
    print(f"Orders with their lines and products; {describe(source, target)}")
    counts = [f"changes a CPU s, of {count:,}" for count in (args.changes, 3 * args.changes)]
    print("\n".join(table(("orders", *counts, "followed, a second", "median delay s", "95% within s"), rows)))


if __name__ == "__main__":
    main()
