"""Which parts a mapping has: as the source says, or without a source as the ledger does."""

from collections.abc import Collection as Names
from collections.abc import Sequence
from dataclasses import replace

from airflow_rdb2mongo.errors import Mistake, UsageError, did_you_mean
from airflow_rdb2mongo.layout.parts import expand, starred_tables
from airflow_rdb2mongo.layout.patterns import STAR
from airflow_rdb2mongo.ledger.base import Ledger
from airflow_rdb2mongo.ledger.parts import with_known_parts
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.mapping.part_names import base_of, is_part, stored_in, text_of, words_for
from airflow_rdb2mongo.sources.source import Source
from airflow_rdb2mongo.sources.table_names import without_only


def with_parts(mapping: Mapping, source: Source) -> tuple[Mapping, list[Mistake]]:
    """One that has its parts already stays as it is."""
    starred = starred_tables(mapping)
    return expand(mapping, source.listed_tables(any("." in name for name in starred)) if starred else [])


def known_names(names: Sequence[str], ledger: Ledger) -> list[str]:
    """The names, with each part that the ledger has of their `<collection>`s."""
    return with_known_parts(names, ledger.parts(names))


def vanished_parts(mapping: Mapping, ledger: Ledger) -> list[str]:
    """Of a mapping that has its parts: those whose table is no longer there."""
    names = [name for name in mapping.names if text_of(name) is not None]
    return sorted(set(known_names(names, ledger)) - set(names)) if names else []


def without_new_parts(mapping: Mapping, ledger: Ledger) -> Mapping:
    """For work that was planned earlier. A table that has appeared since waits for the next run, as its rows would."""
    if not (names := [name for name in mapping.names if text_of(name) is not None]):
        return mapping
    started = {name for name, part in ledger.parts(names).items() if part.uuid}
    planned = set(map(base_of, started))
    new = {name for name in names if name not in started and base_of(name) in planned}
    return replace(mapping, collections=tuple(each for each in mapping.collections if each.name not in new))


def chosen(names: Sequence[str], asked: Names[str]) -> list[str]:
    meaning = {word for name in names for word in words_for(name)}
    for word in asked:
        if word not in meaning:
            close = did_you_mean(word, names if is_part(word) else map(stored_in, names))
            raise UsageError(f'The mapping has no collection "{word}".{close}')
    words = set(asked)
    return [name for name in names if not words.isdisjoint(words_for(name))]


def mapped_table(written: Mapping, name: str) -> str:
    """The table that a collection or a part has in the mapping as it is written."""
    table, text = written.collections[written.names.index(base_of(name))].table, text_of(name)
    return table if text is None else table.replace(STAR, text)


def is_from(written: Mapping, name: str, source: dict[str, str]) -> bool:
    """As far as can be told without the server: whether the mapping reads it from this source."""

    def plain(table: str) -> str:
        return without_only(table).rpartition(".")[2].lower()

    return (source["database"], plain(source["table"])) == (written.source.name, plain(mapped_table(written, name)))
