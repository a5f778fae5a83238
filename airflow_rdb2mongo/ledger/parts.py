"""What the ledger knows of the parts that share a collection. A collection that is in no parts is its only one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from airflow_rdb2mongo.mapping.part_names import base_of


@dataclass(frozen=True)
class KnownPart:
    """One that no run has started has no `uuid`. `documents` is from its totals, which can be off until a pass ends."""

    uuid: bytes | None = None
    source: dict[str, str] = field(default_factory=dict)
    documents: int = 0
    indexes: list[str] = field(default_factory=list)
    is_sealed: bool = False


def bases(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(base_of, names)))


def with_bases(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*names, *bases(names)]))


def with_known_parts(names: Sequence[str], known: Iterable[str]) -> list[str]:
    """In place of a `<collection>`'s name, those of its parts, if there are any."""
    parts: dict[str, set[str]] = {base: set() for base in bases(names)}
    for name in (*names, *known):
        if (base := base_of(name)) != name and base in parts:
            parts[base].add(name)
    return [name for base, own in parts.items() for name in sorted(own) or [base]]
