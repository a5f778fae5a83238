"""Names that MongoDB can use, and that do not clash."""

import re
from collections.abc import Iterable
from itertools import chain, count

from airflow_rdb2mongo.columns.schema import Table
from airflow_rdb2mongo.layout.fields import usable
from airflow_rdb2mongo.layout.members import MICROS_SUFFIX
from airflow_rdb2mongo.mapping.reader import LEDGER_PREFIX


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name).strip("_") or "value"


def _first_free(wishes: Iterable[str], taken: set[str]) -> str:
    """Adds it to `taken`."""
    *_, last = wishes = list(wishes)
    name = next(name for name in chain(wishes, (f"{last}_{n}" for n in count(2))) if name not in taken)
    taken.add(name)
    return name


class Fields:
    """The names in one table's documents. `of` has each column's."""

    def __init__(self, table: Table) -> None:
        reserved = {column.name + MICROS_SUFFIX for column in table.columns if column.holds_micros}
        if [column.name for column in table.key] != ["_id"]:
            reserved.add("_id")
        self.of = {c.name: c.name for c in table.columns if usable(c.name) and c.name not in reserved}
        self._taken = {"_id", *reserved, *self.of}
        for column in table.columns:
            if column.name not in self.of:
                wish = f"source_{_plain(column.name)}" if column.name in reserved else _plain(column.name)
                # Its remainder of microseconds needs a free name too.
                self._taken |= {name.removesuffix(MICROS_SUFFIX) for name in self._taken if column.holds_micros}
                self.of[column.name] = name = _first_free([wish], self._taken)
                self._taken |= {name + MICROS_SUFFIX} if column.holds_micros else set()

    def add(self, *wishes: str) -> str:
        return _first_free((wish if usable(wish) and "," not in wish else _plain(wish) for wish in wishes), self._taken)


def collection_name(wish: str, taken: set[str]) -> str:
    name = re.sub(rf"\$|^\.|\.$|\.(?=\.)|(?<=^system)\.|^(?={LEDGER_PREFIX})", "_", wish)
    return _first_free([_cut(name, 160)], taken)


def database_name(source: str) -> str:
    name = _cut(re.sub(r'[/\\. "$]', "_", source), 63)
    return f"{name}_db" if name.lower() in ("admin", "config", "local") else name


def _cut(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors="ignore")
