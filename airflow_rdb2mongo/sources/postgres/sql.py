"""PostgreSQL's own spelling of queries. A literal has no type, and so takes that of the column beside it."""

from collections.abc import Sequence

from airflow_rdb2mongo.columns.schema import INTEGERS, Column, Kind, Table
from airflow_rdb2mongo.layout.model import Use
from airflow_rdb2mongo.sources.dialect import Bound, Dialect, every

# A float4 is read widened, like any FLOAT, and money is otherwise printed for a locale.
_READ_AS = {"float4": "float8", "money": "numeric"}


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: str) -> str:
    return "E'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


class PostgresDialect(Dialect):
    def quote(self, name: str) -> str:
        return quote(name)

    def table(self, table: Table) -> str:
        return ".".join(map(quote, table.location))

    def qualified(self, use: Use, column: Column) -> str:
        return super().qualified(use, column) + "::text" * column.compared_as_text

    def value(self, use: Use, column: Column) -> str:
        name = self.qualified(use, column)
        if column.kind is Kind.INSTANT:
            return f"({name} AT TIME ZONE 'UTC')"
        if column.type_name == "bit" and column.kind is not Kind.TEXT:
            return f"({name} = B'1')" if column.kind is Kind.BOOL else f"(({name}::bigint + {2**64}) % {2**64})"
        other = _READ_AS.get((column.element or column).type_name)
        return f"{name}::{other}{'[]' * bool(column.element)}" if other else name

    def exact(self, use: Use, column: Column) -> str:
        return f'({self.qualified(use, column)}::text COLLATE "C")'

    def size(self, name: str, column: Column) -> str:
        return f"octet_length({name}{'' if column.kind is Kind.BINARY else '::text'})"

    def digest(self, use: Use, columns: Sequence[Column]) -> str:
        return f"decode(md5(ROW({', '.join(self.value(use, column) for column in columns)})::text), 'hex')"

    def bound_literal(self, column: Column, raw: bytes) -> str:
        return text(raw.decode(errors="surrogateescape"))

    def key_literal(self, column: Column, part: int | str | bytes) -> str:
        if isinstance(part, str):
            return f"({text(part)}::timestamp AT TIME ZONE 'UTC')" if column.kind is Kind.INSTANT else text(part)
        if isinstance(part, int):
            if column.type_name == "bit":
                return f"B'{part:0{column.precision}b}'"
            return f"{part:d}" if column.kind in INTEGERS else f"'{part:d}'"
        if column.kind is Kind.TEXT:
            return self.bound_literal(column, part)
        return text(part.hex() if column.kind is Kind.UUID else f"\\x{part.hex()}")

    def tie_breakers(self, use: Use, column: Column) -> list[str]:
        return [self.exact(use, column)] if column.kind in (Kind.TEXT, Kind.DECIMAL, Kind.FLOAT, Kind.DOUBLE) else []

    def in_chunk_order(self, use: Use, columns: Sequence[Column]) -> str:
        return "ORDER BY " + ", ".join(self.qualified(use, each) + " NULLS FIRST" * each.nullable for each in columns)

    def seeking(self, use: Use, columns: Sequence[Column]) -> tuple[list[str], str]:
        """An index has its NULLs last."""
        conditions = [f"{self.qualified(use, column)} IS NOT NULL" for column in columns if column.nullable]
        return conditions, super().in_chunk_order(use, columns)

    def beyond(self, use: Use, bound: Bound, after: bool, inclusive: bool = False) -> str:
        """Only a comparison of rows lets an index start in the middle of its first column's value."""
        columns = (use.cut_on + use.ties_on)[: len(bound)]
        if None in bound or any(column.nullable for column in columns):
            return super().beyond(use, bound, after, inclusive)
        names = ", ".join(self.qualified(use, column) for column in columns)
        values = ", ".join(self.bound_literal(column, raw or b"") for column, raw in zip(columns, bound, strict=True))
        return f"({names}) {'>' if after else '<'}{'=' * inclusive} ({values})"

    def within(self, use: Use, low: Bound | None, high: Bound | None, inclusive: bool = True) -> str:
        """With conditions that follow from the range, and without which an index would be read far past its end."""
        conditions = [super().within(use, low, high, inclusive)]
        for column, start, end in zip(use.cut_on, low or (), high or (), strict=False):
            name = self.qualified(use, column)
            if start is not None and end is not None and (column.nullable or len(use.cut_on) > 1):
                first, last = (self.bound_literal(column, raw) for raw in (start, end))
                conditions.append(f"{name} = {first}" if start == end else f"{name} BETWEEN {first} AND {last}")
            if start != end:
                break
        return every(conditions)


DIALECT = PostgresDialect()
