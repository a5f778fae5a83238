"""Whole tables of a PostgreSQL, through pg8000. Types go by the names that `values` knows from MySQL."""

from collections import defaultdict
from functools import cache
from uuid import uuid4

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
    def __init__(self, server, name, schema):
        self.connection = pg8000.native.Connection("postgres", "127.0.0.1", name, server.port, server.password)
        self.connection.run("SET DateStyle = 'ISO'; SET TIME ZONE 'UTC'; SET extra_float_digits = 1")
        self.connection.run(f"SET search_path = {quoted(schema)}, public")
        self.columns, self.matches, self.foreign_keys = map(cache, (self.columns, self.matches, self.foreign_keys))
        self.schema = schema
        self.own_tables = self.tables(qualified=False)

    def tables(self, qualified):
        found = sorted(self.connection.run("SELECT table_schema, table_name FROM information_schema.tables"))
        return [f"{home}.{name}" if qualified else name for home, name in found if qualified or home == self.schema]

    def named(self, table):
        return quoted(table) if table in self.own_tables else ".".join(map(quoted, table.split(".", 1)))

    def columns(self, table):
        found = self.connection.run(
            """SELECT column_name, udt_name, is_nullable, numeric_scale, datetime_precision
               FROM information_schema.columns WHERE (table_schema, table_name) = (
                 SELECT nspname, relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
                 WHERE pg_class.oid = CAST(:table AS regclass))
               ORDER BY ordinal_position""",
            table=self.named(table),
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
            table=self.named(table),
        ):
            keys[index].append(column)
        return list(keys.values())

    def foreign_keys(self, table):
        keys = defaultdict(list)
        for key, parent, own, other in self.connection.run(
            """SELECT c.oid, confrelid::regclass::text, own.attname, other.attname
               FROM pg_constraint c, unnest(conkey, confkey) AS k (ours, theirs), pg_attribute own, pg_attribute other
               WHERE contype = 'f' AND conrelid = CAST(:table AS regclass)
                 AND (own.attrelid, own.attnum, other.attrelid, other.attnum) = (conrelid, ours, confrelid, theirs)""",
            table=self.named(table),
        ):
            keys[key, parent.replace('"', "")].append((own, other))
        return [(parent, pairs) for (_, parent), pairs in keys.items()]

    def selected(self, column, table):
        name = f"{table}.{quoted(column['name'])}"
        text = SELECTED.get(column["native"], "{}").format(name)
        return name if column["type"] == "blob" else f"convert_to({text}::text, 'UTF8')"

    def query(self, sql):
        self.connection.run("SET bytea_output = 'hex'")
        return [tuple(row) for row in self.connection.run(sql)]

    def rows(self, table, columns, conditions, order):
        name, selected = self.named(table), [f"({each}) IS TRUE AS _" for each in conditions]
        selected += [f"{self.selected(column, name)} AS _" for column in columns.values()]
        return [
            (
                {each for each, met in zip(conditions, row, strict=False) if met},
                dict(zip(columns, row[len(conditions) :], strict=True)),
            )
            for row in self.query(f"SELECT {', '.join(selected)} FROM {name} ORDER BY {', '.join(order)}")
        ]

    def matches(self, child, parent, *pairs):
        on = " AND ".join(f"c.{quoted(own)} = p.{quoted(other)}" for own, other in pairs)
        selected = [self.selected(self.columns(parent)[other], "p") for _, other in pairs]
        selected += [self.selected(self.columns(child)[own], "c") for own, _ in pairs]
        rows = self.query(
            f"SELECT {', '.join(selected)} FROM {self.named(parent)} p JOIN {self.named(child)} c ON {on}"
        )
        return {(row[: len(pairs)], row[len(pairs) :]) for row in rows}

    def aggregate(self, child, parent, pairs, calc, where):
        on = " AND ".join(f"{self.named(child)}.{quoted(own)} = p.{quoted(other)}" for own, other in pairs)
        keys = [f"{self.selected(self.columns(parent)[other], 'p')} AS k{n}" for n, (_, other) in enumerate(pairs)]
        table = f"aggregate_{uuid4().hex}"
        self.connection.run(
            f"""CREATE TEMPORARY TABLE {table} AS SELECT {", ".join(keys)},
                (SELECT {calc} FROM {self.named(child)} WHERE {on} AND ({where})) AS result
                FROM {self.named(parent)} p"""
        )
        result, listed = self.columns(table)["result"], ", ".join(f"k{n}" for n in range(len(pairs)))
        found = self.query(f"SELECT {listed}, {self.selected(result, table)} FROM {table}")
        return result, {row[:-1]: row[-1] for row in found}
