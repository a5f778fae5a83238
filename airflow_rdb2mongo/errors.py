"""Every failure that a user can cause or cure. Each is permanent, except `TransientError`."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class Rdb2MongoError(Exception):
    """A failure whose message is complete without a traceback."""

    exit_status = 1


class TransientError(Rdb2MongoError):
    """The same work may succeed if it is tried again."""


class UnreachableError(TransientError):
    """No connection to a server could be opened."""


class NoTargetError(UnreachableError):
    """The target did not answer."""


class RefusedError(Rdb2MongoError):
    """Going on would be unsafe, or a server will not allow it."""


class LedgerError(RefusedError):
    """The ledger is lost or damaged, or was written for another copy of the collection."""


class DataError(Rdb2MongoError):
    """The source's rows cannot become the documents that the mapping describes."""


class GuardError(DataError):
    """Too many rows were to be set aside or removed. The source may be only half there."""


class UsageError(Rdb2MongoError):
    exit_status = 2


@dataclass(frozen=True, order=True)
class Mistake:
    """One thing wrong in a mapping file."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else f"{self.file}: {self.message}"


class MappingError(UsageError):
    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = sorted(set(mistakes))
        super().__init__("\n".join(map(str, self.mistakes)))


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing where no choice is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), by_lower, n=1)
    return f' Did you mean "{by_lower[close[0]]}"?' if close else ""
