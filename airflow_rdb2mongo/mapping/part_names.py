"""The name under which the ledger, and every result, knows one part of a collection.

`orders..2023` is what `table="orders_*"` takes from `orders_2023`, `orders..@eu` has `part="eu"`, and
`orders..@eu:2023` has both. No collection's own name holds two dots in a row.
"""

import re
from urllib.parse import unquote

_SEPARATOR = ".."
# The ledger's ids end a name with "$", and a path with "/".
_RESERVED = re.compile(r"[%$/@:\0]")


def _escaped(text: str) -> str:
    return _RESERVED.sub(lambda found: f"%{ord(found[0]):02X}", text)


def labelled(collection: str, label: str | None) -> str:
    """For `part="label"`."""
    return collection if label is None else f"{collection}{_SEPARATOR}@{_escaped(label)}"


def matched(base: str, text: str) -> str:
    """For the table in whose name `*` stands for the text."""
    return f"{base}{':' if is_part(base) else _SEPARATOR}{_escaped(text)}"


def is_part(name: str) -> bool:
    return _SEPARATOR in name


def stored_in(name: str) -> str:
    """The target's collection."""
    return name.partition(_SEPARATOR)[0]


def base_of(name: str) -> str:
    """The `<collection>`'s name, which needs no source to be known. It has the lease and the controls."""
    collection, _, rest = name.partition(_SEPARATOR)
    return f"{collection}{_SEPARATOR}{rest.partition(':')[0]}" if rest.startswith("@") else collection


def text_of(name: str) -> str | None:
    """What `*` stands for, if the part has one."""
    base = base_of(name)
    return None if name == base else unquote(name.removeprefix(matched(base, "")))


def prefix_of_parts(collection: str) -> str:
    return collection + _SEPARATOR


def words_for(name: str) -> tuple[str, ...]:
    """A user may name one part, or its collection."""
    return name, base_of(name), stored_in(name)


def is_meant(name: str, asked: str) -> bool:
    return asked in words_for(name)
