"""What a source's log of changes can say. It names rows; their values are always read from the tables."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

# Some of a row's columns, by name, each spelled as in a chunk's bound. One that is absent is not known.
Image: TypeAlias = dict[str, bytes | None]


class NoLogError(Exception):
    """The source keeps no log of this database's changes. The message says why, to follow "because"."""


@dataclass(frozen=True, order=True)
class Position:
    """Between two transactions. By the source's clock, it is past all that were committed before `at`."""

    number: int
    offset: int
    file: str = field(compare=False)
    at: float = field(compare=False)

    @staticmethod
    def of(file: str, offset: int, at: float) -> "Position":
        return Position(int(file.rpartition(".")[2]), offset, file, at)


class Change(NamedTuple):
    """An insert has no `before`, and a delete no `after`. A column that only `before` has did not change."""

    table: str
    before: Image | None
    after: Image | None


@dataclass(frozen=True)
class Gap:
    """These tables, or any if None, may have changed in rows that the log does not name."""

    reason: str
    tables: frozenset[str] | None = None


@dataclass(frozen=True)
class Cascade:
    """A foreign key that changes `table` when `parent` changes. Each action is "CASCADE", "SET NULL" or None."""

    table: str
    parent: str
    # Each is (own column, parent column).
    pairs: tuple[tuple[str, str], ...]
    on_delete: str | None
    on_update: str | None
