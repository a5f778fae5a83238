"""Choose names for fields, collections and databases that MongoDB accepts, and that differ from each other."""

import re
from collections.abc import Iterable
from itertools import chain, count

from airflow_rdb2mongo.columns.schema import Table
from airflow_rdb2mongo.layout.fields import usable
from airflow_rdb2mongo.mapping.reader import LEDGER_PREFIX
from airflow_rdb2mongo.mapping.style import MICROS_SUFFIX


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name).strip("_") or "value"


def _first_free(choices: Iterable[str], taken: set[str]) -> str:
    """The first choice that is free, or else the last with a number. It is added to `taken`."""
    *_, last = choices = list(choices)
    name = next(name for name in chain(choices, (f"{last}_{n}" for n in count(2))) if name not in taken)
    taken.add(name)
    return name


class FieldNames:
    """The names in one table's documents. `by_column` has each column's."""

    def __init__(self, table: Table) -> None:
        reserved = {column.name + MICROS_SUFFIX for column in table.columns if column.holds_micros}
        if [column.name for column in table.key] != ["_id"]:
            reserved.add("_id")
        self.by_column = {c.name: c.name for c in table.columns if usable(c.name) and c.name not in reserved}
        self._taken = {"_id", *reserved, *self.by_column}
        for column in table.columns:
            if column.name not in self.by_column:
                wanted = f"source_{_plain(column.name)}" if column.name in reserved else _plain(column.name)
                # Its remainder of microseconds needs a free name too.
                self._taken |= {name.removesuffix(MICROS_SUFFIX) for name in self._taken if column.holds_micros}
                self.by_column[column.name] = name = _first_free([wanted], self._taken)
                if column.holds_micros:
                    self._taken.add(name + MICROS_SUFFIX)

    def add(self, *choices: str) -> str:
        return _first_free(
            (wanted if usable(wanted) and "," not in wanted else _plain(wanted) for wanted in choices), self._taken
        )


def collection_name(wanted: str, taken: set[str]) -> str:
    name = re.sub(rf"\$|^\.|\.$|\.(?=\.)|(?<=^system)\.|^(?={LEDGER_PREFIX})", "_", wanted)
    return _first_free([_truncated(name, 160)], taken)


def database_name(source: str) -> str:
    name = _truncated(re.sub(r'[/\\. "$]', "_", source), 63)
    return f"{name}_db" if name.lower() in ("admin", "config", "local") else name


def _truncated(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors="ignore")
