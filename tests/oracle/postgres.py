"""Whole tables of a PostgreSQL, through pg8000. Types go by the names that `values` knows from MySQL."""

from collections import defaultdict

import pg8000.native

TYPES = {
    "int2": "smallint",
    "int4": "int",
    "int8": "bigint",
    "numeric": "decimal",
    "float4": "float",
    "float8": "double",
    "bytea": "blob",
    "timestamp": "datetime",
    "timestamptz": "timestamp",
    "jsonb": "json",
    "_text": "text[]",
}
SELECTED = {
    "float4": "{}::float8",
    "bool": "{}::int",
    "timestamptz": "timezone('UTC', {})",
    "_text": "to_json({})",
    "bpchar": "textin(bpcharout({}))",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class PostgresDatabase:
    def __init__(self, server, name):
        self.connection = pg8000.native.Connection("postgres", "127.0.0.1", name, server.port, server.password)
        self.connection.run("SET DateStyle = 'ISO'; SET TIME ZONE 'UTC'; SET extra_float_digits = 1")

    def columns(self, table):
        found = self.connection.run(
            """SELECT column_name, udt_name, is_nullable, numeric_scale, datetime_precision
               FROM information_schema.columns WHERE table_schema = 'public' AND table_name = :table
               ORDER BY ordinal_position""",
            table=table,
        )
        return {
            name: {
                "name": name,
                "native": native,
                "type": TYPES.get(native, native),
                "declared": "bit(1)" if native == "bool" else f"{native}(,{scale or 0})",
                "nullable": nullable == "YES",
                "micros": native.startswith("timestamp") and digits > 3,
            }
            for name, native, nullable, scale, digits in found
        }

    def sorted_by(self, column):
        name = quoted(column["name"])
        return f"md5(ROW({name})::text)" if column["type"] in ("json", "text[]") else name

    def stored_bytes(self, name):
        return f'{quoted(name)}::text COLLATE "C"'

    def unique_keys(self, table):
        keys = defaultdict(list)
        for index, column in self.connection.run(
            """SELECT indexrelid, attname
               FROM pg_index, unnest(indkey) WITH ORDINALITY AS k (number, place), pg_attribute
               WHERE indrelid = CAST(:table AS regclass) AND indisunique AND attrelid = indrelid AND attnum = number
               ORDER BY NOT indisprimary, place""",
            table=quoted(table),
        ):
            keys[index].append(column)
        return list(keys.values())

    def selected(self, column, table):
        name = f"{table}.{quoted(column['name'])}"
        text = SELECTED.get(column["native"], "{}").format(name)
        return name if column["type"] == "blob" else f"convert_to({text}::text, 'UTF8')"

    def query(self, sql):
        self.connection.run("SET bytea_output = 'hex'")
        return [tuple(row) for row in self.connection.run(sql)]

    def rows(self, table, columns, where, order):
        listed = ", ".join(f"{self.selected(column, quoted(table))} AS _" for column in columns.values())
        rows = self.query(
            f"SELECT ({where or True}) IS TRUE, {listed} FROM {quoted(table)} ORDER BY {', '.join(order)}"
        )
        return [(row[0], dict(zip(columns, row[1:], strict=True))) for row in rows]

    def matches(self, child, parent, pairs):
        on = " AND ".join(f"c.{quoted(own)} = p.{quoted(other)}" for own, other in pairs)
        selected = [self.selected(self.columns(parent)[other], "p") for _, other in pairs]
        selected += [self.selected(self.columns(child)[own], "c") for own, _ in pairs]
        rows = self.query(f"SELECT {', '.join(selected)} FROM {quoted(parent)} p JOIN {quoted(child)} c ON {on}")
        return {(row[: len(pairs)], row[len(pairs) :]) for row in rows}
