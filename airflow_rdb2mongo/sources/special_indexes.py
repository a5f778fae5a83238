"""The full-text, spatial and lower() indexes. Only `init` needs them, so a table's dictionary leaves them out."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from airflow_rdb2mongo.columns.schema import Column, Kind, Table
from airflow_rdb2mongo.sources.source import Source, SqlError

_FOLDED = re.compile(r"\(?(?:lower|upper)\((.+?)(?:::text)?\)\)?")
_POSTGRES_SPATIAL = "point|poly|box|circle|geometry|geography"


@dataclass(frozen=True)
class SpecialIndex:
    kind: Literal["text", "spatial", "caseless"]
    columns: tuple[Column, ...]
    unique: bool = False


@dataclass(frozen=True)
class _Term:
    """One key of an index. `text` is a column's name or an expression; `source` is what fills a tsvector column."""

    method: str
    unique: bool
    text: str
    source: str = ""


def special_indexes(source: Source, tables: Mapping[str, Table], is_mysql: bool) -> dict[str, list[SpecialIndex]]:
    terms: dict[tuple[str, ...], dict[str, list[_Term]]] = defaultdict(lambda: defaultdict(list))
    for row in _mysql_rows(source) if is_mysql else source.raw_rows(_POSTGRES):
        schema, table, index, method, unique, text, filler = ((value or b"").decode(errors="replace") for value in row)
        terms[(table,) if is_mysql else (schema, table)][index].append(_Term(method, unique == "1", text, filler))
    return {
        name: [found for each in terms[table.location or (name,)].values() for found in _special(table, each)]
        for name, table in tables.items()
    }


def _mysql_rows(source: Source) -> list[tuple[bytes | None, ...]]:
    query = (
        "SELECT '', TABLE_NAME, INDEX_NAME, INDEX_TYPE, NON_UNIQUE = 0, {}, '' FROM information_schema.STATISTICS "
        "WHERE TABLE_SCHEMA = DATABASE() ORDER BY TABLE_NAME, INDEX_NAME, SEQ_IN_INDEX"
    )
    try:
        return source.raw_rows(query.format("COALESCE(COLUMN_NAME, EXPRESSION)"))
    except SqlError:  # Only MySQL 8 indexes expressions.
        return source.raw_rows(query.format("COLUMN_NAME"))


def _special(table: Table, terms: Sequence[_Term]) -> Iterator[SpecialIndex]:
    plain = [_column(table, term.text) for term in terms]
    if terms[0].method == "FULLTEXT":
        yield SpecialIndex("text", tuple(filter(None, plain)))
        return
    for term, column in zip(terms, plain, strict=True):
        if term.method == "tsvector":
            yield SpecialIndex("text", _mentioned(table, f"{term.text} {term.source}") or tuple(filter(None, [column])))
        elif column and re.search(f"SPATIAL|{_POSTGRES_SPATIAL}", term.method):
            yield SpecialIndex("spatial", (column,))
    folded = [_column(table, found[1]) if (found := _FOLDED.fullmatch(term.text)) else None for term in terms]
    columns = tuple(filter(None, (own or inner for own, inner in zip(plain, folded, strict=True))))
    if any(folded) and len(set(columns)) == len(terms) and terms[0].method.lower() in ("btree", "hash"):
        # A collation ignores the case of every key, so it would refuse more than an index that folds only some.
        folds_all = not any(column and column.kind is Kind.TEXT for column in plain)
        yield SpecialIndex("caseless", columns, terms[0].unique and folds_all)


def _column(table: Table, text: str) -> Column | None:
    bare = text[1:-1].replace(text[0] * 2, text[0]) if text[:1] in ('"', "`") else text
    return next((column for column in table.columns if column.name == bare), None)


def _mentioned(table: Table, sql: str) -> tuple[Column, ...]:
    return tuple(
        column
        for column in table.columns
        if (column.element or column).kind is Kind.TEXT
        and column.type_name != "tsvector"
        and re.search(rf"(?<![\w:.]){re.escape(column.name)}(?![\w(])", sql)
    )


# A tsvector column is filled by its own expression, or by a trigger whose first argument names it.
_POSTGRES = r"""SELECT nspname, t.relname, i.relname,
        CASE WHEN amname IN ('btree', 'hash') THEN amname::text WHEN opcintype = 'tsvector'::regtype THEN 'tsvector'
            ELSE opcname::text END,
        indisunique::int, pg_get_indexdef(indexrelid, place + 1, true),
        concat_ws(' ', pg_get_expr(adbin, adrelid), (
            SELECT string_agg(replace(encode(tgargs, 'escape'), E'\\000', ' '), ' ') FROM pg_trigger
            WHERE tgrelid = indrelid AND split_part(encode(tgargs, 'escape'), E'\\000', 1) = attname))
    FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid
    JOIN pg_namespace n ON n.oid = t.relnamespace JOIN pg_am m ON m.oid = i.relam
    CROSS JOIN generate_series(0, indnkeyatts - 1) AS place JOIN pg_opclass o ON o.oid = indclass[place]
    LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place]
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE indisvalid AND indpred IS NULL AND (indexprs IS NOT NULL OR amname NOT IN ('btree', 'hash'))
    ORDER BY 1, 2, 3, place"""
