"""Find MySQL's latin1 columns that hold UTF-8, as old applications wrote it."""

import codecs
import re
from collections.abc import Set
from dataclasses import dataclass

from airflow_rdb2mongo.columns.schema import Kind
from airflow_rdb2mongo.jobs.init.placement import Placement
from airflow_rdb2mongo.jobs.init.profiler import Profiler
from airflow_rdb2mongo.sources.profiling import TEXT_BYTES

UTF8, EITHER = "utf-8", "utf-8, latin1"
# A word that ends in such as ß or É, and then a quotation mark or an ellipsis, is valid UTF-8 by chance.
_BY_CHANCE = re.compile(rb"(?<=[A-Za-z])[\xc4-\xdf][\x80-\xbf](?![A-Za-z\x80-\xff])")


@dataclass(frozen=True)
class Recoding:
    """Without an `encoding`, the `note` is only a warning."""

    note: str
    encoding: str | None = None


def recodings(placement: Placement, profiler: Profiler) -> dict[str, Recoding]:
    """By column name, for those that seem to hold UTF-8."""
    table = placement.table
    columns = [each for each in table.columns if each.charset == "latin1" and each.kind in (Kind.TEXT, Kind.SET)]
    if table.is_view or not columns:
        return {}
    joining = {column.name for each in placement.relations for column in each.columns}
    joining |= {column.name for each in placement.referrers for column in each.parent_columns}
    joining |= {own for key in table.foreign_keys for own, _ in key.pairs}
    read = [profiler.beyond_ascii(each, columns) for each in placement.tables]
    samples = [set().union(*values) for values in zip(*(found for found, _ in read), strict=True)]
    is_whole = all(whole for _, whole in read)
    found = {
        column.name: _judge(column.name, values, is_whole, column.name in joining)
        for column, values in zip(columns, samples, strict=True)
    }
    return {name: recoding for name, recoding in found.items() if recoding}


def _judge(name: str, values: Set[bytes], is_whole: bool, is_joined: bool) -> Recoding | None:
    valid = list(filter(_is_utf8, values))
    certain, others = sum(not _BY_CHANCE.sub(b"", value).isascii() for value in valid), len(values) - len(valid)
    if not certain:
        return None
    seen = f"{name} is declared latin1, but {len(valid):,} of {len(values):,} sampled values beyond ASCII are UTF-8."
    if is_joined:
        return Recoding(f"Warning: {seen} It stays as declared, so that references still match: _id is never recoded.")
    if certain < others:
        return Recoding(f'Warning: {seen} They arrive garbled, unless its field gets encoding="{EITHER}".')
    if is_whole and not others:
        return Recoding(seen, UTF8)
    return Recoding(f"{seen} Any other is read as latin1, and counted.", EITHER)


def _is_utf8(value: bytes) -> bool:
    try:
        # The sample may have cut a long value in the middle of a character.
        codecs.getincrementaldecoder("utf-8")().decode(value, final=len(value) < TEXT_BYTES)
    except UnicodeDecodeError:
        return False
    return True
