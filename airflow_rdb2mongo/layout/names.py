"""Match the names in a mapping to the source's, noting those that match nothing."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from airflow_rdb2mongo.columns.schema import Column, Part, Table
from airflow_rdb2mongo.errors import Mistake, did_you_mean
from airflow_rdb2mongo.layout.groups import Groups

# The type of an SQL aggregate over a table, as a column; or else the source's reason for refusing it.
ResultColumn: TypeAlias = Callable[[Table, str], Column | str]


def match_name(name: str, names: Collection[str]) -> str | None:
    """Exactly first, then ignoring case where that leaves one."""
    if name in names:
        return name
    alike = [other for other in names if other.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


@dataclass(frozen=True)
class Catalog:
    """What the source told us. `tables` has those of `table_names` that the mapping uses and the user may read."""

    table_names: frozenset[str]
    tables: Mapping[str, Table]
    server_zone: str
    is_utc: bool

    def known_table(self, name: str) -> Table | None:
        return self.tables.get(match_name(name, self.table_names) or name)


@dataclass
class Names:
    file: str
    catalog: Catalog
    mistakes: list[Mistake] = field(default_factory=list)

    def wrong(self, line: int, message: str) -> None:
        if (mistake := Mistake(self.file, line, message)) not in self.mistakes:
            self.mistakes.append(mistake)

    def known_table(self, name: str) -> Table | None:
        return self.catalog.known_table(name)

    def table(self, name: str, line: int) -> Table | None:
        if match_name(name, self.catalog.table_names) is None:
            self.wrong(line, f'There is no table "{name}".{did_you_mean(name, self.catalog.table_names)}')
        return self.known_table(name)

    def column(self, table: Table, name: str, line: int) -> Column | None:
        names = [column.name for column in table.columns]
        found = match_name(name, names)
        if found is not None:
            return table.columns[names.index(found)]
        if isinstance(table, Groups):
            self.wrong(
                line,
                f'With group-by, "{names[0]}" is the only column here, so "{name}" cannot be used. For the others, '
                f'add <embed table="{table.name}">.',
            )
        elif name == Part.name:
            self.wrong(line, '"_part" needs a <collection> with part="...", or with a * in its table.')
        else:
            self.wrong(line, f'The table "{table.name}" has no column "{name}".{did_you_mean(name, names)}')
        return None

    def key_columns(self, table: Table, names: Iterable[str], line: int) -> tuple[Column, ...] | None:
        """Columns to join, order or identify rows by; None unless all of them are fit for that."""
        found = [self.column(table, name, line) for name in names]
        for column in found:
            if column and not column.sortable:
                self.wrong(line, f'"{column.name}" is {column.type_name.upper()}, which cannot serve as a key.')
        usable = tuple(column for column in found if column and column.sortable)
        return usable if len(usable) == len(found) else None
