"""An index and a shard key, with every name resolved."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import bson

from airflow_rdb2mongo.layout.index_filters import A_VALUE, both
from airflow_rdb2mongo.mapping.partial_filters import Filter


@dataclass(frozen=True)
class Index:
    """A `partial` one leaves out the documents in which any of its keys is null or absent.

    With a `locale` it ignores case. `condition` is the mapping's own filter, as BSON, and `expire_after` seconds.
    """

    keys: tuple[tuple[str, int | str], ...]
    unique: bool
    partial: bool = False
    locale: str | None = None
    condition: bytes | None = None
    expire_after: int | None = None

    @property
    def name(self) -> str:
        """It has every option in it, so that a changed one makes another index."""
        words = {
            "unique": self.unique,
            "partial": self.partial,
            f"nocase_{self.locale}": self.locale,
            f"filter_{hashlib.sha256(self.condition or b'').hexdigest()[:8]}": self.condition,
            f"expiring_{self.expire_after}s": self.expire_after is not None,
        }
        return "_".join([_index_name(self.keys), *(word for word, applies in words.items() if applies)])

    @staticmethod
    def expiry_in(name: str) -> int | None:
        """The `expire_after` of the index that has this name."""
        found = re.search(r"_expiring_([0-9]+)s$", name)
        return int(found[1]) if found else None

    def succeeds(self, name: str) -> bool:
        """It keeps the same keys unique as the index of that name does."""
        return self.unique and name.startswith(Index(self.keys, unique=True).name)

    @property
    def kinds(self) -> set[str]:
        return {kind for _, kind in self.keys if isinstance(kind, str)}

    @property
    def collation(self) -> dict[str, Any] | None:
        return {"locale": self.locale, "strength": 2} if self.locale else None

    @property
    def filter(self) -> Filter:
        """Empty where it takes every document."""
        own = bson.decode(self.condition) if self.condition else {}
        return both(own, {name: A_VALUE for name, _ in self.keys if self.partial})


@dataclass(frozen=True)
class Shard:
    """`place` is its file and line. With `hashed`, the first field is hashed: MongoDB hashes one at most."""

    place: str
    fields: tuple[str, ...]
    hashed: bool

    @property
    def key(self) -> dict[str, int | str]:
        return {name: "hashed" if self.hashed and not at else 1 for at, name in enumerate(self.fields)}

    @property
    def index_name(self) -> str:
        return _index_name(self.key.items())


def _index_name(keys: Iterable[tuple[str, int | str]]) -> str:
    return "_".join(f"{key}_{direction}" for key, direction in keys)
