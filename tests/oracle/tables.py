"""Whole tables, through PyMySQL with its decoders off."""

import re
from collections import defaultdict
from functools import cache
from uuid import uuid4

import pymysql

from tests.oracle import values


def quoted(name):
    return "`" + name.replace("`", "``") + "`"


class Database:
    def __init__(self, server, name):
        self.connection = pymysql.connect(
            host="127.0.0.1",
            port=server.port,
            user="root",
            password=server.password,
            database=name,
            use_unicode=False,
            conv={},
            autocommit=True,
        )
        self.query("SET time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES'")
        self.columns, self.matches, self.foreign_keys = map(cache, (self.columns, self.matches, self.foreign_keys))
        self.own_tables = self.tables(qualified=False)

    def query(self, sql):
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall()

    def tables(self, qualified):
        if not qualified:
            return [row[0].decode() for row in self.query("SHOW TABLES")]
        found = self.query("SELECT table_schema, table_name FROM information_schema.tables")
        return sorted(b".".join(row).decode() for row in found)

    def named(self, table):
        return quoted(table) if table in self.own_tables else ".".join(map(quoted, table.split(".", 1)))

    def columns(self, table):
        definition = self.query(f"SHOW CREATE TABLE {self.named(table)}")[0][1].decode()
        columns = {}
        for row in self.query(f"SHOW COLUMNS FROM {self.named(table)}"):
            name, declared = row[0].decode(), row[1].decode()
            kind = "json" if f"json_valid({quoted(name)})" in definition else re.match(r"\w+", declared)[0]
            micros = bool(re.match(r"(datetime|timestamp)\([456]\)", declared))
            columns[name] = {
                "name": name,
                "type": "char" if kind == "uuid" else kind,
                "declared": declared,
                "nullable": row[2] == b"YES",
                "micros": micros,
            }
        return columns

    def sorted_by(self, column):
        return quoted(column["name"])

    def stored_bytes(self, name):
        return f"CAST({quoted(name)} AS BINARY)"

    def unique_keys(self, table):
        keys = defaultdict(list)
        for row in self.query(f"SHOW INDEX FROM {self.named(table)}"):
            if row[1] == b"0":
                keys[row[2]].append(row[4].decode())
        return list(keys.values())

    def foreign_keys(self, table):
        """Each as (the parent, the pairs of this table's column and the parent's)."""
        definition = self.query(f"SHOW CREATE TABLE {self.named(table)}")[0][1].decode()
        home = "" if table in self.own_tables else table.partition(".")[0] + "."
        found = re.findall(r"FOREIGN KEY \((.*?)\) REFERENCES (.*?) \((.*?)\)", definition.replace("`", ""))
        return [
            (parent if "." in parent else home + parent, list(zip(own.split(", "), other.split(", "), strict=True)))
            for own, parent, other in found
        ]

    def rows(self, table, columns, conditions, order):
        """Each row as (the conditions that it meets, the bytes sent for each column)."""
        selected = [*(f"({each}) IS TRUE" for each in conditions), *map(values.select, columns.values())]
        rows = self.query(f"SELECT {', '.join(selected)} FROM {self.named(table)} ORDER BY {', '.join(order)}")
        return [
            (
                {each for each, met in zip(conditions, row, strict=False) if met == b"1"},
                dict(zip(columns, row[len(conditions) :], strict=True)),
            )
            for row in rows
        ]

    def selected(self, table, name, alias):
        return values.select(self.columns(table)[name]).replace(quoted(name), f"{alias}.{quoted(name)}")

    def matches(self, child, parent, *pairs):
        """The pairs of join values, as sent, that the server's own `=` matches."""
        on = " AND ".join(f"c.{quoted(own)} = p.{quoted(other)}" for own, other in pairs)
        selected = [self.selected(parent, other, "p") for _, other in pairs]
        selected += [self.selected(child, own, "c") for own, _ in pairs]
        rows = self.query(
            f"SELECT {', '.join(selected)} FROM {self.named(parent)} p JOIN {self.named(child)} c ON {on}"
        )
        return {(row[: len(pairs)], row[len(pairs) :]) for row in rows}

    def aggregate(self, child, parent, pairs, calc, where):
        """The type of `calc`, and its bytes for each parent value. It is worked out for each parent row by itself."""
        on = " AND ".join(f"{self.named(child)}.{quoted(own)} = p.{quoted(other)}" for own, other in pairs)
        keys = [f"{self.selected(parent, other, 'p')} AS k{n}" for n, (_, other) in enumerate(pairs)]
        table = f"aggregate_{uuid4().hex}"
        self.query(
            f"""CREATE TEMPORARY TABLE {table} AS SELECT {", ".join(keys)},
                (SELECT {calc} FROM {self.named(child)} WHERE {on} AND ({where})) AS result
                FROM {self.named(parent)} p"""
        )
        result, listed = self.columns(table)["result"], ", ".join(f"k{n}" for n in range(len(pairs)))
        function, _, argument = calc.removesuffix(")").partition("(")
        own = self.columns(child).get(argument.strip("` "), {}) if function.upper() in ("MIN", "MAX") else {}
        if own.get("type") in ("int", "year"):  # MySQL widens these in a table that is made from a query.
            result = own | {"name": result["name"]}
        return result, {
            row[:-1]: row[-1] for row in self.query(f"SELECT {listed}, {values.select(result)} FROM {table}")
        }
