"""`group-by`: a table seen as the distinct values of one of its columns."""

from dataclasses import dataclass, replace
from functools import cached_property

from airflow_rdb2mongo.columns.schema import Column, Kind, Table

# Read with each value: how many of the table's rows have it.
GROUP_SIZE = Column("_rdb2mongo_rows", Kind.INT64, "bigint", nullable=False)


@dataclass(frozen=True)
class Groups(Table):
    """One row for each value but NULL. Chunks are still ranges of the real table, whose indexes these are."""

    @cached_property
    def key(self) -> tuple[Column, ...]:
        return self.columns

    def is_unique(self, columns: tuple[Column, ...]) -> bool:
        return True


def groups_of(table: Table, column: Column) -> Groups:
    own = (column.name,)
    narrowed = replace(
        table,
        columns=(column,),
        indexes=tuple(replace(index, columns=own) for index in table.indexes if index.columns[:1] == own),
        foreign_keys=tuple(key for key in table.foreign_keys if tuple(name for name, _ in key.pairs) == own),
    )
    return Groups(**vars(narrowed))
