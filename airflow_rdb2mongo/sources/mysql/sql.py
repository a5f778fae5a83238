"""The text of every query on a mapped table. Names are quoted, and values written in hex or checked as numbers."""

import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from airflow_rdb2mongo.columns.decoding import NOT_UNICODE
from airflow_rdb2mongo.columns.schema import INTEGERS, Column, Digest, Kind
from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.layout.model import Order, Use

# A position in a table's order: the value of each `cut_on` column, and perhaps each `ties_on` one.
Bound: TypeAlias = tuple[bytes | None, ...]

# The values of a root row's id columns.
Key: TypeAlias = Sequence[int | str | bytes | None]

PARENTS = "`_rdb2mongo_parents`"
_UNICODE = ("utf8", "utf8mb3", "utf8mb4", None)
_BY_POSITION = ("enum", "set")
_NUMBERS = (*INTEGERS, Kind.BOOL, Kind.DECIMAL, Kind.FLOAT, Kind.DOUBLE)
_PLAIN = re.compile(rb"[-+.: 0-9a-fA-F]+")


def quote(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def text(value: str) -> str:
    return f"_utf8mb4 X'{value.encode().hex()}'"


def qualified(use: Use, column: Column) -> str:
    if isinstance(column, Digest):
        return f"UNHEX(MD5(CONCAT_WS(',', {', '.join(f'MD5({value(use, part)})' for part in column.of)})))"
    return f"{quote(use.table.name)}.{quote(column.name)}"


def value(use: Use, column: Column) -> str:
    """Selects the column's raw form; see `columns.decoding`."""
    name = qualified(use, column)
    if column.charset not in _UNICODE:
        # The server turns a character with no Unicode form into "?", which a round trip reveals.
        stored, unicode = f"CAST({name} AS BINARY)", f"CONVERT({name} USING utf8mb4)"
        same = f"CAST(CONVERT({unicode} USING {column.charset}) AS BINARY) = {stored}"
        return f"IF({same}, CAST({unicode} AS BINARY), CONCAT(X'{NOT_UNICODE.hex()}', {stored}))"
    if column.kind in (Kind.FLOAT, Kind.DOUBLE):
        return f"{name} + 0e0"  # A FLOAT is otherwise printed with six digits, and DOUBLE(M,D) with D places.
    if column.kind is Kind.INSTANT and use.session_zone:
        # The server prints it in the session's zone, but UNIX_TIMESTAMP gives a column's stored instant.
        utc = (
            f"CAST(TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP({name}) SECOND AS "
            f"DATETIME({column.scale}))"
        )
        return f"IF(UNIX_TIMESTAMP({name}) > 0, CONCAT({utc}), CONCAT({name}))"
    if column.type_name in ("bit", "zerofill decimal"):
        return f"{name} + 0"
    return name


def exact(use: Use, column: Column) -> str:
    """Like `value`, but equal only where the bytes are, whatever the collation."""
    return f"CAST({qualified(use, column)} AS BINARY)" if column.charset else value(use, column)


def size(use: Use, column: Column) -> str:
    return f"{'JSON_STORAGE_SIZE' if column.type_name == 'json' else 'LENGTH'}({qualified(use, column)})"


def bound_value(use: Use, column: Column) -> str:
    """An ENUM sorts by position but compares with text by label, so its bounds are positions."""
    return f"{qualified(use, column)} + 0" if column.type_name in _BY_POSITION else exact(use, column)


def _literal(column: Column, raw: bytes) -> str:
    if column.kind is Kind.BINARY:
        return f"X'{raw.hex()}'"
    if column.charset and column.type_name not in _BY_POSITION:
        return f"_{column.charset} X'{raw.hex()}' COLLATE {column.collation}"
    if not _PLAIN.fullmatch(raw):
        raise RefusedError(f'A chunk\'s bound is no value of "{column.name}": the ledger or the XCom is damaged.')
    if column.kind in (Kind.FLOAT, Kind.DOUBLE):
        return f"{float(raw):.17e}"
    return raw.decode() if column.kind in _NUMBERS or column.type_name in _BY_POSITION else f"'{raw.decode()}'"


def beyond(use: Use, bound: Bound, after: bool, inclusive: bool = False) -> str:
    """Rows that sort after (or before) a bound, NULL first. `(a, b) > (x, y)` would scan the whole index."""
    condition = "TRUE" if inclusive else "FALSE"
    for column, raw in reversed(list(zip(use.cut_on + use.ties_on, bound, strict=False))):
        name = qualified(use, column)
        if raw is None:
            past, equal = f"{name} IS NOT NULL" if after else "FALSE", f"{name} IS NULL"
        else:
            literal = _literal(column, raw)
            past, equal = f"{name} {'>' if after else '<'} {literal}", f"{name} = {literal}"
            if column.type_name == "enum":  # An index serves an ENUM only for equality.
                most = column.labels.count("','") + 1  # A label that holds this only adds positions that no row has.
                positions = range(int(raw) + 1, most + 1) if after else range(int(raw))
                past = f"{name} IN ({', '.join(map(str, positions))})" if positions else "FALSE"
            past += f" OR {name} IS NULL" if column.nullable and not after else ""
        if condition == "FALSE":
            condition = f"({past})"
        elif condition == "TRUE" and raw is not None and after and column.type_name != "enum":
            condition = f"({name} >= {literal})"
        else:
            condition = f"({past} OR ({equal} AND {condition}))"
    return condition


def within(use: Use, low: Bound | None, high: Bound | None, inclusive: bool = True) -> str:
    above = [beyond(use, low, after=True, inclusive=inclusive)] if low else []
    return every([*above, *([beyond(use, high, after=False)] if high else [])])


def piece(use: Use, cuts: Sequence[Bound], first: int = 0) -> str:
    """How many of the `cuts` a row is at or past."""
    if not cuts:
        return str(first)
    middle = len(cuts) // 2
    before, after = piece(use, cuts[:middle], first), piece(use, cuts[middle + 1 :], first + middle + 1)
    return f"CASE WHEN {beyond(use, cuts[middle], after=False)} THEN {before} ELSE {after} END"


def any_key(use: Use, keys: Iterable[Key]) -> str:
    def equal(column: Column, part: int | str | bytes | None) -> str:
        literal = (
            f"X'{part.hex()}'" if isinstance(part, bytes) else text(part) if isinstance(part, str) else f"{part or 0:d}"
        )
        return f"{qualified(use, column)} {'IS NULL' if part is None else f'= {literal}'}"

    assert use.id is not None
    return "(" + " OR ".join(f"({every(map(equal, use.id.columns, key))})" for key in keys) + ")"


def every(conditions: Iterable[str]) -> str:
    return " AND ".join(conditions) or "TRUE"


def own_filter(use: Use) -> list[str]:
    return [f"(\n{use.where}\n)"] if use.where else []  # The line break ends a trailing comment.


def has_no_parent(use: Use, parent: Use) -> str:
    pairs = zip(use.joined.columns, use.joined.parent_columns, strict=True)
    match = every(f"{PARENTS}.{quote(other.name)} = {qualified(use, own)}" for own, other in pairs)
    return f"NOT EXISTS (SELECT 1 FROM {quote(parent.table.name)} AS {PARENTS} WHERE {match})"


def rows_of(lineage: Sequence[Use], top: str, filtered: bool) -> str:
    """FROM and WHERE for the last use's rows under those of the first that meet `top`.

    A row comes once for each byte-distinct parent value that the source's own `=` matches it with. That value is
    `matched(position)`.
    """
    *above, use = lineage
    table, conditions = quote(use.table.name), own_filter(use) if filtered else []
    if not above:
        return f"FROM {table} WHERE {every([top, *conditions])}"
    link, parent = use.joined, above[-1]
    selected = ", ".join(
        f"{qualified(parent, column)} AS `_rdb2mongo_v{position}`, {exact(parent, column)} AS `_rdb2mongo_x{position}`"
        for position, column in enumerate(link.parent_columns)
    )
    match = every(
        f"{qualified(use, own)} = {PARENTS}.`_rdb2mongo_v{position}`" for position, own in enumerate(link.columns)
    )
    # Starting from the chunk's parents keeps a chunk's cost from growing with the table.
    join = "STRAIGHT_JOIN" if use.table.is_indexed(link.columns) else "JOIN"
    parents = f"(SELECT DISTINCT {selected} {rows_of(above, top, filtered)}) AS {PARENTS}"
    return f"FROM {parents} {join} {table} ON {match} WHERE {every(conditions)}"


def matched(position: int) -> str:
    return f"{PARENTS}.`_rdb2mongo_x{position}`"


def order_by(use: Use, first: Iterable[Order]) -> str:
    """`first`, then the key. Without a key: every column, then their bytes, so that the order is always the same."""
    terms: dict[str, str] = {}
    for order in first:
        terms.setdefault(qualified(use, order.column), " DESC" if order.descending else "")
    for column in use.key:
        terms.setdefault(qualified(use, column) if column.sortable else f"MD5({qualified(use, column)})", "")
    for column in () if use.table.key else use.columns:
        if column.charset or column.kind is Kind.BINARY:
            long = column.type_name.endswith(("text", "blob"))  # The server sorts these by a prefix.
            terms.setdefault(f"MD5({qualified(use, column)})" if long else exact(use, column), "")
    return "ORDER BY " + ", ".join(term + direction for term, direction in terms.items())
