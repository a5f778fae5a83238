"""Read the system catalogs. A table outside the mapping's schema is named `schema.table`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from airflow_rdb2mongo.columns.schema import ForeignKey, Table, TableIndex
from airflow_rdb2mongo.sources.postgres import types
from airflow_rdb2mongo.sources.postgres.connection import Connection


@dataclass(frozen=True)
class Relation:
    """`kind` is pg_class's. It `is_covered` if its parent has all its rows and columns, or an extension owns it."""

    oid: int
    schema: str
    name: str
    kind: str
    is_covered: bool

    @property
    def is_table(self) -> bool:
        return self.kind in "rp"


def relations(connection: Connection, schema: str) -> dict[str, Relation]:
    found = connection.records(
        """SELECT c.oid::bigint, nspname AS schema, relname AS name, relkind AS kind,
            EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
            OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) AND NOT EXISTS (
                SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attinhcount = 0
            ) AS is_covered
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'"""
    )
    listed = sorted((Relation(**row) for row in found), key=lambda each: each.schema == schema)
    return {each.name if each.schema == schema else f"{each.schema}.{each.name}": each for each in listed}


def read_tables(connection: Connection, known: dict[str, Relation], names: Iterable[str]) -> dict[str, Table]:
    wanted = {name: known[name] for name in sorted(names)}
    oids = f"ANY ('{{{','.join(str(each.oid) for each in wanted.values())}}}'::oid[])"

    def by_table(statement: str) -> dict[int, list[dict[str, Any]]]:
        grouped = defaultdict(list)
        for row in connection.records(statement.replace("WANTED", oids)):
            grouped[row["oid"]].append(row)
        return grouped

    attributes, indexes, references, sizes = map(by_table, (_ATTRIBUTES, _INDEXES, _FOREIGN_KEYS, _SIZES))
    used_types = {oid: row for oid, [row] in by_table(_TYPES).items()}
    named = {each.oid: name for name, each in known.items()}
    tables = {}
    for name, relation in wanted.items():
        [size] = sizes[relation.oid]
        # An inheritance parent gives its children's rows too, which none of its own constraints cover.
        inherited = relation.kind == "r" and size["members"] > 1
        tables[name] = Table(
            name,
            tuple(
                types.column(row | {"nullable": row["nullable"] or inherited or relation.kind == "f"}, used_types)
                for row in attributes[relation.oid]
            ),
            tuple(
                TableIndex(tuple(row["columns"]), row["unique"] and not inherited, row["primary"], row["ordered"])
                for row in indexes[relation.oid]
            ),
            tuple(
                dict.fromkeys(
                    ForeignKey(named[row["other"]], tuple(map(tuple, row["pairs"]))) for row in references[relation.oid]
                )
            ),
            is_view=relation.kind in "vf",
            transactional=True,
            estimated_rows=round(size["rows"]),
            estimated_row_bytes=round(size["bytes"] / max(size["rows"], 1)),
            location=(relation.schema, relation.name),
        )
    return tables


_ATTRIBUTES = """SELECT attrelid::bigint AS oid, attname AS name, atttypid::bigint AS type, atttypmod AS modifier,
        NOT attnotnull AS nullable, collname AS collation
    FROM pg_attribute LEFT JOIN pg_collation c ON c.oid = attcollation
    WHERE attrelid = WANTED AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""

# A box is the one type whose arrays are not separated by commas. varchar and cidr sort as the types that they fit.
_TYPES = """WITH RECURSIVE used (oid) AS (
        SELECT atttypid FROM pg_attribute WHERE attrelid = WANTED
        UNION SELECT unnest(ARRAY[typbasetype, typelem]) FROM pg_type JOIN used USING (oid))
    SELECT t.oid::bigint, typname AS name, typlen AS length, typbasetype::bigint AS base, typtypmod AS modifier,
        typelem::bigint AS element, typoutput = 'array_out'::regproc AND typdelim = ',' AS is_array,
        typnamespace = 'pg_catalog'::regnamespace AS is_built_in,
        (SELECT array_agg(enumlabel ORDER BY enumsortorder)::text FROM pg_enum WHERE enumtypid = t.oid) AS labels,
        typtype IN ('r', 'm') OR typname IN ('varchar', 'cidr') OR EXISTS (
            SELECT FROM pg_opclass JOIN pg_am a ON a.oid = opcmethod
            WHERE opcintype = t.oid AND opcdefault AND amname = 'btree') AS is_ordered
    FROM pg_type t JOIN used USING (oid)"""

_INDEXES = """SELECT indrelid::bigint AS oid, indisunique AS unique, indisprimary AS primary,
        array_agg(attname ORDER BY place) AS columns,
        amname = 'btree' AND bool_and(opcdefault AND indcollation[place] = attcollation
            AND indoption[place] = indoption[0] AND (attnotnull OR indoption[place] IN (0, 3))) AS ordered
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am m ON m.oid = relam
    CROSS JOIN generate_series(0, indnkeyatts - 1) AS place
    JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place] JOIN pg_opclass o ON o.oid = indclass[place]
    WHERE indrelid = WANTED AND indisvalid AND indpred IS NULL AND indexprs IS NULL AND amname IN ('btree', 'hash')
    GROUP BY indrelid, relname, indisunique, indisprimary, amname ORDER BY relname"""

# Older schemas declare a partitioned table's keys on its partitions.
_FOREIGN_KEYS = """SELECT * FROM (
        SELECT coalesce(pg_partition_root(conrelid), conrelid)::oid::bigint AS oid, confrelid::bigint AS other, conname,
            (SELECT array_agg(ARRAY[own.attname, other.attname] ORDER BY place)
             FROM generate_subscripts(conkey, 1) AS place
             JOIN pg_attribute own ON own.attrelid = conrelid AND own.attnum = conkey[place]
             JOIN pg_attribute other ON other.attrelid = confrelid AND other.attnum = confkey[place]) AS pairs
        FROM pg_constraint WHERE contype = 'f' AND conparentid = 0) AS keys
    WHERE oid::oid = WANTED ORDER BY conname"""

# As the planner estimates: the last density that was measured, or a guess at it, times the pages that there are now.
_SIZES = """WITH RECURSIVE tree (root, oid) AS (
        SELECT oid, oid FROM pg_class WHERE oid = WANTED
        UNION SELECT root, inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid)
    SELECT root::bigint AS oid, count(*) AS members, sum(pg_table_size(oid)) AS bytes,
        sum(pg_relation_size(oid) * CASE WHEN reltuples > 0 AND relpages > 0
            THEN reltuples / relpages / current_setting('block_size')::int ELSE 1.0 / (28 + 12 * relnatts) END) AS rows
    FROM tree JOIN pg_class USING (oid) GROUP BY root"""
