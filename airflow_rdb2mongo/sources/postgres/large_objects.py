"""Large objects: values that lie outside their table, whose column holds only a pointer to each."""

from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.schema import Column, Kind, Table
from airflow_rdb2mongo.errors import DataError

# Twice this in hex, with the rest of its row, stays under the gigabyte that the server can send as one line.
MAX_BYTES = 256 * 2**20
_SAMPLED_ROWS, _SAMPLED_VALUES = 1_000_000, 1_000
_CATALOGS = ("pg_class", "pg_type", "pg_proc", "pg_namespace", "pg_roles")
_FOR_READING = 0x40000


@dataclass(frozen=True)
class Contents(Column):
    """Is read as what the column named `pointer` points at. Conditions, joins and orders see the pointer."""

    pointer: str = ""


def may_point(column: Column) -> bool:
    return (column.element or column).type_name in ("lo", "oid")


def points_query(table: str, name: str, column: Column) -> str:
    """Whether an `oid` column holds large objects, which only its values can tell.

    With no value to go by it does, as a wrong yes stops a run, where a wrong no would leave data behind.
    """
    values = f"SELECT {f'unnest({name})' if column.element else name} AS v FROM {table} LIMIT {_SAMPLED_ROWS}"
    # After a restore, a large object and a table or a type may have the same number.
    rivals = ", ".join(f"count(*) FILTER (WHERE EXISTS (SELECT FROM {each} WHERE oid = v))" for each in _CATALOGS)
    return (
        f"SELECT count(*) = 0 OR count(*) FILTER (WHERE {_exists('v')}) >= greatest(1, {rivals}) AS yes "
        f"FROM (SELECT v FROM ({values}) AS first WHERE v <> 0 LIMIT {_SAMPLED_VALUES}) AS sample"
    )


def with_contents(table: Table, pointers: set[str], referred_to: set[str]) -> Table:
    """A pointer that identifies its row stays, and its contents follow it. One in a foreign key only stays."""
    keys = referred_to | {column.name for column in table.key}
    referring = {own for key in table.foreign_keys for own, _ in key.pairs}
    taken = {column.name for column in table.columns}
    columns, notes = [], list(table.notes)
    for column in table.columns:
        if column.name not in pointers:
            columns.append(column)
        elif column.name in referring:
            columns.append(column)
            notes.append(f'"{column.name}" is a foreign key, so it stays a number, without its large object.')
        elif column.name in keys:
            name = f"{column.name}_contents"
            while name in taken:
                name += "_"
            taken.add(name)
            columns += [column, _contents(column, name)]
        else:
            columns.append(_contents(column, column.name))
    # Different pointers may have equal contents.
    replaced = pointers - keys - referring
    indexes = tuple(index for index in table.indexes if replaced.isdisjoint(index.columns))
    return replace(table, columns=tuple(columns), indexes=indexes, notes=tuple(notes))


def _contents(column: Column, name: str) -> Contents:
    if column.element:
        element = Column(name, Kind.BINARY, "lo")
        return Contents(name, Kind.ARRAY, "lo[]", column.nullable, is_long=True, element=element, pointer=column.name)
    return Contents(name, Kind.BINARY, "lo", column.nullable, is_long=True, pointer=column.name)


def value(name: str, column: Column) -> str:
    """As a `bytea` or an array of them is printed. In place of an object that cannot be sent, `!` and why."""
    if not column.element:
        return _printed(name)
    # Putting each object in its pointer's place in the array's text keeps the dimensions and the bounds.
    element = rf"""'"' || replace({_printed("_rdb2mongo_part[2]::oid")}, '\', '\\') || '"'"""
    return (
        f"(SELECT string_agg(coalesce(_rdb2mongo_part[1], {element}), '' ORDER BY _rdb2mongo_place) "
        rf"FROM regexp_matches({name}::text, '(^\[[^=]*=|[^0-9]+)|([0-9]+)', 'g') "
        "WITH ORDINALITY AS _rdb2mongo_parts (_rdb2mongo_part, _rdb2mongo_place))"
    )


def size(name: str, column: Column) -> str:
    if not column.element:
        return _size(name)
    return f"(SELECT sum({_size('_rdb2mongo_each')}) FROM unnest({name}) AS _rdb2mongo_each)"


def _exists(name: str) -> str:
    return f"EXISTS (SELECT FROM pg_largeobject_metadata AS _rdb2mongo_lo WHERE _rdb2mongo_lo.oid = {name} OFFSET 0)"


def _size(name: str) -> str:
    """By seeking to its end, which reads one page. Closing gives 0."""
    return (
        f"CASE WHEN {_exists(name)} THEN (SELECT lo_lseek64(_rdb2mongo_fd, 0, 2) + lo_close(_rdb2mongo_fd) "
        f"FROM lo_open({name}, {_FOR_READING}) AS _rdb2mongo_fd) END"
    )


def _printed(name: str) -> str:
    return (
        f"CASE {_size(name)} <= {MAX_BYTES} WHEN TRUE THEN lo_get({name})::text "
        f"WHEN FALSE THEN '!large ' || {name} ELSE '!missing ' || {name} END"
    )


def refuse_unsent(table: Table, column: Contents, sent: dict[str, pa.Array]) -> None:
    """`sent` has the columns that were read with it."""
    row = pc.index(pc.match_substring(sent[column.name], "!"), True).as_py()
    if row < 0:
        return
    why, number = sent[column.name][row].as_py().partition(b"!")[2].partition(b'"')[0].decode().split()
    parts = [(each.name, sent[each.name][row].as_py()) for each in table.key if each.name in sent]
    key = ", ".join(f"{n} = {_shown(part)}" for n, part in parts)
    where = f'In "{table.name}", "{column.pointer}" of ' + (f"the row with {key}" if key else "a row")
    omit = f'<omit column="{column.name}"/>'
    if why == "large":
        raise DataError(
            f"{where} points at the large object {number}, which is over {MAX_BYTES >> 20} MiB and fits no document. "
            f"Leave the row out with where=, or add {omit}."
        )
    raise DataError(
        f"{where} points at the large object {number}, which does not exist. Set the pointer to NULL, leave the row "
        f"out with where=, or add {omit}. To keep the numbers, map a view that casts the column to bigint."
    )


def _shown(part: object) -> str:
    return repr(part.decode(errors="replace") if isinstance(part, bytes) else part)
