"""Choose names for fields, collections and databases that MongoDB accepts, and that differ from each other."""

import re
from collections.abc import Iterable
from itertools import chain, count

from airflow_rdb2mongo.columns.schema import Column, Table
from airflow_rdb2mongo.jobs.init.words import Lexicon
from airflow_rdb2mongo.layout.fields import usable
from airflow_rdb2mongo.mapping.reader import LEDGER_PREFIX
from airflow_rdb2mongo.mapping.style import Style

_AS_THEY_ARE = Style()


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name).strip("_") or "value"


def _first_free(choices: Iterable[str], taken: set[str], style: Style = _AS_THEY_ARE) -> str:
    """The first choice that is free, or else the last with a number. It is added to `taken`."""
    *_, last = choices = list(choices)
    numbered = chain(choices, (f"{last}_{n}" for n in count(2)))
    name = next(name for name in map(style.recased, numbered) if name not in taken)
    taken.add(name)
    return name


class FieldNames:
    """The names in one table's documents. `by_column` has each column's."""

    def __init__(self, table: Table, style: Style) -> None:
        self._style, [suffix] = style, style.micros_path(("",))
        with_micros = [] if style.drop_micros else [column for column in table.columns if column.holds_micros]
        reserved = {style.recased(column.name) + suffix for column in with_micros}
        if [column.name for column in table.key] != ["_id"]:
            reserved.add("_id")
        self.by_column: dict[str, str] = {}
        self._taken = set(reserved)
        # Of `user_id` and `userId`, the one that needs no recasing keeps its name.
        for column in sorted(table.columns, key=lambda column: style.recased(column.name) != column.name):
            if usable(name := style.recased(column.name)) and name not in self._taken:
                self.by_column[column.name] = name
                self._taken.add(name)
        self._taken.add("_id")
        for column in table.columns:
            if column.name not in self.by_column:
                wanted = f"source_{_plain(column.name)}" if column.name in reserved else _plain(column.name)
                # Its remainder of microseconds needs a free name too.
                self._taken |= {name.removesuffix(suffix) for name in self._taken if column in with_micros}
                self.by_column[column.name] = name = _first_free([wanted], self._taken, style)
                if column in with_micros:
                    self._taken.add(name + suffix)

    def add(self, *choices: str) -> str:
        plain = (wanted if usable(wanted) and "," not in wanted else _plain(wanted) for wanted in choices)
        return _first_free(plain, self._taken, self._style)


def can_be_listed(columns: Iterable[Column]) -> bool:
    """Whether an attribute such as `on` or `columns` can spell their names."""
    return all(column.name == column.name.strip() and not {",", "="} & set(column.name) for column in columns)


def role(column: str) -> str:
    """`author` for `author_id`."""
    return re.sub(r"(?i:_id$|^id_)|(?<=[a-z])I[Dd]$", "", column) or column


def plural_name(name: str) -> str:
    if re.search(r"(?i)(s|history|meta|data|info|media|[^a-z])$", name):
        return name
    if re.search(r"(?i)[^aeiou]y$", name):
        return name[:-1] + "ies"
    return name + ("es" if re.search(r"(?i)(x|ch|sh)$", name) else "s")


def name_inside(child: str, parent: str, lexicon: Lexicon) -> str:
    """Without its parent's name: `items` for `order_items`, and `meta` for `wp_postmeta`."""
    inner, outer = lexicon.subject(child), lexicon.subject(parent)
    if len(inner) > len(outer) and inner[: len(outer)] == outer:
        ends = (child[at:] for at in reversed(range(1, len(child))))
        return next((end for end in ends if lexicon.words(end) == inner[len(outer) :]), child)
    return child


def collection_name(wanted: str, taken: set[str]) -> str:
    name = re.sub(rf"\$|^\.|\.$|\.(?=\.)|(?<=^system)\.|^(?={LEDGER_PREFIX})", "_", wanted)
    return _first_free([_truncated(name, 160)], taken)


def database_name(source: str) -> str:
    name = _truncated(re.sub(r'[/\\. "$]', "_", source), 63)
    return f"{name}_db" if name.lower() in ("admin", "config", "local") else name


def _truncated(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors="ignore")
