"""Whole tables, through PyMySQL with its decoders off."""

import re
from collections import defaultdict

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
        self.query("SET time_zone = '+00:00'")

    def query(self, sql):
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall()

    def columns(self, table):
        definition = self.query(f"SHOW CREATE TABLE {quoted(table)}")[0][1].decode()
        columns = {}
        for row in self.query(f"SHOW COLUMNS FROM {quoted(table)}"):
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
        for row in self.query(f"SHOW INDEX FROM {quoted(table)}"):
            if row[1] == b"0":
                keys[row[2]].append(row[4].decode())
        return list(keys.values())

    def rows(self, table, columns, where, order):
        """Each row as (whether it meets `where`, the bytes sent for each column)."""
        selected = ", ".join(values.select(column) for column in columns.values())
        rows = self.query(f"SELECT ({where or 1}) IS TRUE, {selected} FROM {quoted(table)} ORDER BY {', '.join(order)}")
        return [(row[0] == b"1", dict(zip(columns, row[1:], strict=True))) for row in rows]

    def matches(self, child, parent, pairs):
        """The pairs of join values, as sent, that the server's own `=` matches."""
        on = " AND ".join(f"c.{quoted(own)} = p.{quoted(other)}" for own, other in pairs)
        sides = [("p", parent, other) for _, other in pairs] + [("c", child, own) for own, _ in pairs]
        selected = [
            values.select(self.columns(table)[name]).replace(quoted(name), f"{alias}.{quoted(name)}")
            for alias, table, name in sides
        ]
        rows = self.query(f"SELECT {', '.join(selected)} FROM {quoted(parent)} p JOIN {quoted(child)} c ON {on}")
        return {(row[: len(pairs)], row[len(pairs) :]) for row in rows}
