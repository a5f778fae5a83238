"""Which of the source's tables a name with `*` stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

STAR = "*"


@dataclass(frozen=True)
class ListedTable:
    """`name` is what a mapping calls it. `schema` is its database on MySQL."""

    name: str
    schema: str
    table: str
    is_view: bool = False
    # The names of the tables that give its rows too: it is their partition, or inherits from them.
    within: frozenset[str] = frozenset()

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.table}"

    @property
    def is_elsewhere(self) -> bool:
        return self.name != self.table


def matches(pattern: str, tables: Sequence[ListedTable]) -> dict[str, ListedTable]:
    """By the text that its one `*` stands for. As with any name, case is ignored only if nothing matches with it."""
    before, _, after = pattern.partition(STAR)
    for flags in (re.DOTALL, re.DOTALL | re.IGNORECASE):
        expression = re.compile(f"{re.escape(before)}(.*){re.escape(after)}", flags)
        if found := {text: table for table in tables if (text := _text(expression, table)) is not None}:
            return dict(sorted(found.items()))
    return {}


def _text(expression: re.Pattern[str], table: ListedTable) -> str | None:
    """A `*` stays within a schema's name or a table's. In a table's it takes no view, which may repeat the tables."""
    dot = len(table.schema)
    found = expression.fullmatch(table.full_name)
    if found and (found.end(1) <= dot or (found.start(1) > dot and not table.is_view)):
        return found[1]
    found = None if table.is_elsewhere or table.is_view else expression.fullmatch(table.table)
    return found[1] if found else None
