"""`rdb2mongo init` on 200 tables, as a whole process."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from airflow_rdb2mongo.demo.mysql import mysql_server
from airflow_rdb2mongo.report.text import table
from benchmarks.measure import measure, median

# Each table, with how many rows it has for each customer, and what it refers to.
SHOP = {
    "customer": (1, ()),
    "product": (1, ()),
    "order": (2, ("customer",)),
    "order_line": (6, ("order", "product")),
    "review": (2, ("customer", "product")),
}


def shop(prefix, customers, declared):
    for name, (share, parents) in SHOP.items():
        columns = ["id INT PRIMARY KEY", "name VARCHAR(40)", "note TEXT", "amount DECIMAL(9,2)", "updated DATETIME"]
        values = ["n", "CONCAT('name ', n)", "MD5(n)", "n % 100", "'2020-01-01'"]
        for parent in parents:
            columns += [f"{parent}_id INT NOT NULL", f"KEY ({parent}_id)"]
            if declared:
                columns.append(f"FOREIGN KEY ({parent}_id) REFERENCES {prefix}_{parent} (id)")
            values.append(f"(n - 1) * {SHOP[parent][0]} DIV {share} + 1")
        yield f"CREATE TABLE {prefix}_{name} ({', '.join(columns)})"
        yield f"INSERT INTO {prefix}_{name} SELECT {', '.join(values)} FROM help.numbers WHERE n <= {customers * share}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, nargs="+", default=[100, 5_000], help="in each of 40 shops")
    parser.add_argument("--rounds", type=int, default=3)
    args, rows = parser.parse_args(), []
    with mysql_server() as source, TemporaryDirectory() as folder:
        source.run_script(
            "CREATE DATABASE help; CREATE TABLE help.numbers (n INT PRIMARY KEY); INSERT INTO help.numbers VALUES "
            + ",".join(f"({n + 1})" for n in range(6 * max(args.customers)))
        )
        for shops, customers in ((1, 1), *((40, customers) for customers in args.customers)):
            name = f"d{shops}_{customers}"
            # Half of the shops declare no foreign keys.
            script = [line for n in range(shops) for line in shop(f"s{n}", customers, declared=n % 2 == 0)]
            source.run_script(";".join([f"CREATE DATABASE {name}; USE {name}; SET foreign_key_checks = 0", *script]))
            path = Path(folder, "mapping.xml")
            command = [sys.executable, "-m", "airflow_rdb2mongo", "init", "--source", f"{source.url}/{name}"]
            cost = median([measure([*command, "-o", path, "--overwrite"]) for _ in range(args.rounds)])
            if path.read_text().count("<embed ") != shops:
                raise SystemExit("Not every order embeds its lines.")
            total = shops * customers * sum(share for share, _ in SHOP.values())
            rows.append((shops * len(SHOP), total, f"{cost.wall:.1f}", f"{cost.cpu:.1f}"))
    print("\n".join(table(("tables", "rows", "wall s", "client CPU s"), rows)))


if __name__ == "__main__":
    main()
