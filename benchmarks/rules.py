"""What rules cost: one table, loaded without them and with one or more on every column."""

import argparse
import sys
import tempfile
from pathlib import Path

from airflow_rdb2mongo.sandbox.mongo import mongo_server
from airflow_rdb2mongo.sandbox.mysql import mysql_server
from benchmarks.measure import describe, measure, report

ON_EVERY_COLUMN = """
  <field name="id"><check min="1"/></field>
  <field name="name" clean="trim collapse"><check required="true" max-length="40"/></field>
  <field name="email" clean="trim lower"><check regex="[^@ ]+@[^@ ]+" else="null"/></field>
  <field name="phone" clean="digits"/>
  <field name="gender"><replace old="男" new="M"/><replace old="女" new="F"/><check in="M, F"/></field>
  <field name="age" type="int"><check min="0" max="130"/></field>
  <field name="born" type="date" format="%d/%m/%Y" else="null"/>
  <field name="address" clean="trim"/>
  <field name="tags" split=";"/>
  <field name="price"><check scale="2" else="round"/></field>
  <field name="quantity"><check min="1" max="99" else="clamp"/></field>
  <field name="joined"><check min="2000-01-01"/></field>"""
ADDED = """
  <field name="city" from="address" split="," part="2"/>
  <field name="label" merge="{name} ({age})"/>
  <field name="total" calc="price * quantity"/>"""
MAPPINGS = {"no rules": "", "rules on every column": ON_EVERY_COLUMN, "and three added fields": ON_EVERY_COLUMN + ADDED}
MAPPING = (
    '<ETL><sdb timezone="Europe/London">{}</sdb><tdb>bench</tdb><collection table="customer">{}</collection></ETL>'
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with mysql_server() as source, mongo_server() as target, tempfile.TemporaryDirectory() as folder:
        client, costs, path = target.connect(), {}, Path(folder) / "mapping.xml"
        command = [sys.executable, "-m", "airflow_rdb2mongo", "run", path, "--no-verify"]
        for database, rows in (("tiny", 1), ("large", args.rows)):
            script = Path(__file__).with_suffix(".sql").read_text()
            source.run_script(f"CREATE DATABASE {database}; USE {database}; SET @rows = {rows};\n{script}")
            for _ in range(args.rounds):
                for name, rules in MAPPINGS.items():
                    client.drop_database("bench")
                    path.write_text(MAPPING.format(database, rules))
                    cost = measure([*command, "--source", source.url, "--target", target.url])
                    costs.setdefault((name, database), []).append(cost)
    print(f"{args.rows:,} rows of 12 columns, run --no-verify, medians of {args.rounds}; {describe(source, target)}")
    print(report(costs))


if __name__ == "__main__":
    main()
