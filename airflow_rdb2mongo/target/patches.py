"""Changes to a few of a chunk's entries, kept beside them, so that their cost does not grow with the chunk."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TypeAlias

from pymongo.errors import BulkWriteError

from airflow_rdb2mongo.errors import TransientError
from airflow_rdb2mongo.target import parts
from airflow_rdb2mongo.target.connection import DUPLICATE_KEY, Db

PATCHES = "_rdb2mongo_patches"

# An entry's digest, its pending digest, whether it is verified, and its document's rows of each embedded table. With
# neither digest, the chunk no longer has it.
Entry: TypeAlias = tuple[bytes | None, bytes | None, bool, dict[str, int]]
Patch: TypeAlias = dict[bytes, Entry]
NO_ENTRY: Entry = (None, None, False, {})


def merged(patches: Iterable[Patch]) -> Patch:
    return {key: entry for patch in patches for key, entry in patch.items()}


class Patches:
    """A chunk's patches are numbered from 0, and hang on the version that its record had when they began."""

    def __init__(self, db: Db, collection: str, fence: Callable[[], AbstractContextManager[None]]) -> None:
        self._patches, self._collection, self._fence = db[PATCHES], collection, fence

    def read(self, chunk: int, version: int) -> list[Patch]:
        """Oldest first."""
        found = self._patches.find({"_id": parts.starting_with(f"{self._collection}${chunk}${version}$")}).sort("_id")
        return [
            {key: (digest, pending, verified, dict(*rows)) for key, digest, pending, verified, *rows in each["entries"]}
            for each in found
        ]

    def add(self, patches: Iterable[tuple[Sequence[int], Patch]]) -> None:
        """Each goes with its chunk, version and number."""
        documents = [
            {
                "_id": f"{self._collection}${chunk}${version}${number:09d}",
                "entries": [(key, *(entry if entry[3] else entry[:3])) for key, entry in patch.items()],
            }
            for (chunk, version, number), patch in patches
        ]
        try:
            with self._fence():
                self._patches.insert_many(documents)
        except BulkWriteError as error:
            if any(each["code"] == DUPLICATE_KEY for each in error.details["writeErrors"]):
                raise TransientError(f'Another sync wrote to "{self._collection}" at the same time.') from None
            raise

    def discard(self, chunk: int | None = None) -> None:
        prefix = f"{self._collection}$" if chunk is None else f"{self._collection}${chunk}$"
        with self._fence():
            self._patches.delete_many({"_id": parts.starting_with(prefix)})
