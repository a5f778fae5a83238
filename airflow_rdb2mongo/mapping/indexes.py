"""A collection's `<index>` and `<shard>` elements."""

import re
from dataclasses import dataclass

from airflow_rdb2mongo.errors import did_you_mean
from airflow_rdb2mongo.mapping import durations
from airflow_rdb2mongo.mapping.elements import Element

KINDS: dict[str, int | str] = {"asc": 1, "desc": -1, "2dsphere": "2dsphere", "text": "text", "hashed": "hashed"}
# Those that MongoDB 8.0 takes.
_LOCALES = """
    af am ar as az be bg bn bo bs bs_Cyrl ca chr cs cy de de_AT dsb dz ee el en en_US en_US_POSIX eo es et fa fa_AF fi
    fil fo fr fr_CA ga gl gu ha haw he hi hr hsb hu hy id ig is it ja ka kk kl km kn ko kok ky lb lkt ln lo lt lv mk ml
    mn mr ms my nb ne nl nn om or pa pl ps pt ro ru se si sk sl smn sq sr sr_Latn sv sw ta te th to tr ug uk ur vi wae
    yi yo zh zh_Hant zu
"""
_DAY, _LONGEST_EXPIRY = 86_400, 2**31 - 1


@dataclass(frozen=True)
class Key:
    """`kind` is one of the values of `KINDS`, and `text` the whole key as written."""

    name: str
    kind: int | str
    text: str


@dataclass(frozen=True)
class Index:
    """With a `locale` it ignores case. `filter` is BSON, and `expire_after` seconds."""

    line: int
    keys: tuple[Key, ...]
    unique: bool
    locale: str | None = None
    filter: bytes | None = None
    expire_after: int | None = None


@dataclass(frozen=True)
class Shard:
    line: int
    key: tuple[str, ...]
    hashed: bool


def read_index(element: Element) -> Index:
    element.children()
    element.required("keys")
    keys = tuple(map(_key, element.names("keys")))
    return Index(element.line, keys, element.flag("unique"), _locale(element), _filter(element), _expiry(element))


def _key(text: str) -> Key:
    *name, last = text.rsplit(None, 1)
    return Key(name[0], KINDS[last.lower()], text) if name and last.lower() in KINDS else Key(text, 1, text)


def _locale(element: Element) -> str | None:
    text = element.name("locale")
    if not element.flag("ignore-case"):
        if text:
            element.wrong('locale= says by which language case is ignored. Add ignore-case="true", or remove it.')
        return None
    known = {each.lower(): each for each in _LOCALES.split()}
    found = re.fullmatch(r"(\w+)(@collation=[a-z0-9]+)?", (text or "en").lower())
    if found and found[1] in known:
        return known[found[1]] + (found[2] or "")
    language = re.split(r"[^a-z]", (text or "").lower())[0]
    cure = did_you_mean(language, known.values()) or ' Give a language, such as "en", "fr" or "zh".'
    element.wrong(f'MongoDB has no locale "{text}".{cure}')
    return None


def _filter(element: Element) -> bytes | None:
    if (text := element.name("partial")) is None:
        return None
    # Airflow reads mappings each time it parses a DAG file, so most are read without loading bson.
    from airflow_rdb2mongo.mapping.partial_filters import FilterError, parse_filter

    try:
        return parse_filter(text)
    except FilterError as error:
        element.wrong(f"partial= {error}")
        return None


def _expiry(element: Element) -> int | None:
    if (text := element.name("expire-after")) is None:
        return None
    found = re.fullmatch(r"([0-9]{1,10}) *([sd])", text.lower())
    seconds = int(found[1]) * (_DAY if found[2] == "d" else 1) if found else durations.seconds(text)
    if seconds is not None and seconds <= _LONGEST_EXPIRY:
        return round(seconds)
    element.wrong(f'expire-after="{text}" must be a time such as 0s, 20m, 5h or 30d, up to {_LONGEST_EXPIRY // _DAY}d.')
    return None


def read_shard(elements: list[Element]) -> Shard | None:
    if not elements:
        return None
    element, *others = elements
    for other in others:
        other.wrong(f'There is a <shard> on line {element.line} already. For a compound key, write key="a, b".')
    element.children()
    key = element.names("key") if element.required("key") else ()
    return Shard(element.line, key, element.flag("hashed"))
