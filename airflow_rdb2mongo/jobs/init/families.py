"""Find families: tables such as `orders_2023` and `orders_2024`, which can be the parts of one collection."""

import re
from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass

from airflow_rdb2mongo.columns.schema import Part, Table
from airflow_rdb2mongo.jobs.init.naming import can_be_listed
from airflow_rdb2mongo.sources.table_names import ONLY

# `address2` is no second table of addresses, so a short number needs a separator.
_NUMBERED = re.compile(r"(.*?[^0-9])((?<=_)[0-9]+(?:_[0-9]+)*|[0-9]{4,})((?:_[^0-9]*)?)")


@dataclass(frozen=True, eq=False)
class Family:
    """Its `tables` are by number. The pattern spells out `lead`, the first digits of them all, to match no other."""

    prefix: str
    suffix: str
    tables: dict[str, Table]
    # None if every pattern would.
    lead: str | None

    @property
    def name(self) -> str:
        return self.prefix.removesuffix("_") + self.suffix

    def pattern(self, lead: str | None) -> str:
        return f"{self.prefix}{lead or ''}*{self.suffix}"

    def number(self, table: Table) -> str:
        return table.name.removeprefix(self.prefix).removesuffix(self.suffix)


def find_families(tables: Mapping[str, Table], all_names: Set[str]) -> list[Family]:
    """`all_names` has the views, and the tables that were not chosen, since a pattern would match those too."""
    groups: dict[tuple[str, str], dict[str, Table]] = defaultdict(dict)
    for name, table in tables.items():
        if (found := _NUMBERED.fullmatch(name)) and "*" not in name and not name.startswith(ONLY):
            groups[found[1], found[3]][found[2]] = table
    return [
        Family(prefix, suffix, members, _lead(prefix, suffix, members, all_names))
        for (prefix, suffix), members in groups.items()
        if len(members) > 1 and _are_alike(list(members.values()))
    ]


def _lead(prefix: str, suffix: str, members: Mapping[str, Table], all_names: Set[str]) -> str | None:
    others, shared = all_names - {table.name for table in members.values()}, min(members)
    while not all(number[:-1].startswith(shared) for number in members):
        shared = shared[:-1]
    # The century, rather than the decade, leaves room for the tables to come.
    for lead in ("", shared[:2], shared):
        pattern = re.compile(f"{re.escape(prefix + lead)}.*{re.escape(suffix)}", re.IGNORECASE | re.DOTALL)
        if not any(map(pattern.fullmatch, others)):
            return lead
    return None


def _are_alike(tables: list[Table]) -> bool:
    first = tables[0]
    if not can_be_listed(first.key) or any(column.name.lower() == Part.name for column in first.columns):
        return False
    flags = [column.is_flag for column in first.columns]
    return all(
        not table.is_view
        and (table.columns, table.key) == (first.columns, first.key)
        and [column.is_flag for column in table.columns] == flags
        for table in tables
    )
