"""A collection's `<index>` and `<shard>` elements."""

from dataclasses import dataclass

from airflow_rdb2mongo.mapping.elements import Element, SortKey


@dataclass(frozen=True)
class Index:
    line: int
    keys: tuple[SortKey, ...]
    unique: bool


@dataclass(frozen=True)
class Shard:
    line: int
    key: tuple[str, ...]
    hashed: bool


def read_index(element: Element) -> Index:
    element.children()
    element.required("keys")
    return Index(element.line, element.sort_keys("keys"), element.flag("unique"))


def read_shard(elements: list[Element]) -> Shard | None:
    if not elements:
        return None
    element, *others = elements
    for other in others:
        other.wrong(f'There is a <shard> on line {element.line} already. For a compound key, write key="a, b".')
    element.children()
    key = element.names("key") if element.required("key") else ()
    return Shard(element.line, key, element.flag("hashed"))
