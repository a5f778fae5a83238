"""The bytes that a source stores for a text, and what they say in another encoding than the declared one.

Text arrives as Unicode, and only where that form leads back to the stored bytes (see `decoding`). So the bytes can be
had here, with no further query, for each character set whose table is known to be the server's own.
"""

import codecs
from collections.abc import Callable
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.cells import each_distinct, only
from airflow_rdb2mongo.columns.decoding import NOT_UNICODE
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, Mask, mask
from airflow_rdb2mongo.columns.schema import Column, Kind

# Text in these arrives as it is stored.
_AS_STORED = ("", "utf8", "utf8mb3", "utf8mb4", "sql_ascii")
# Python's codec for each of MySQL's and PostgreSQL's names. All of them spell ASCII as ASCII.
CODECS = {
    **{name: name for name in ("ascii", "cp850", "cp852", "cp866", "cp1250", "cp1251", "cp1256", "cp1257")},
    **{f"win{page}": f"cp{page}" for page in (866, 874, *range(1250, 1259))},
    **{f"latin{number}": f"latin{number}" for number in range(2, 11)},
    **{f"iso_8859_{number}": f"iso8859-{number}" for number in range(5, 9)},
    "latin1": "cp1252",
    "koi8r": "koi8-r",
    "koi8u": "koi8-u",
    "greek": "iso8859-7",
    "hebrew": "iso8859-8",
    "macroman": "mac-roman",
    "macce": "mac-latin2",
    "hp8": "hp-roman8",
    "tis620": "tis-620",
    "gbk": "gbk",
    "gb2312": "gb2312",
    "euc_cn": "gb2312",
    "euckr": "cp949",
}
# The characters that a server gives for a byte, where Python gives another or none.
_SERVERS_OWN = {
    "latin1": {chr(byte): byte for byte in range(0x80, 0xA0)},
    "cp866": {"\u207f": 0xFC, "\u00b2": 0xFD},
    "koi8u": {"\u2022": 0x95},
    "greek": {"\u02bd": 0xA1, "\u02bc": 0xA2},
    "hebrew": {"\u203e": 0xAF},
    "tis620": {"\ufffd": 0xFF},
}


def declared(column: Column) -> str:
    return (column.charset or "").lower()


def is_converted(column: Column) -> bool:
    """Whether the source sends other bytes than it stores."""
    return declared(column) not in _AS_STORED


def has_stored_bytes(column: Column) -> bool:
    return column.kind is Kind.BINARY or (
        column.kind in (Kind.TEXT, Kind.SET) and (declared(column) in CODECS or not is_converted(column))
    )


def beyond_ascii(raw: pa.Array) -> Mask:
    return mask(pc.invert(pc.string_is_ascii(raw.view(TEXT))))


def stored_bytes(column: Column, raw: pa.Array) -> pa.Array:
    """For a column that `has_stored_bytes`."""
    sent = raw.view(BYTES)
    if column.kind is Kind.BINARY:
        return sent
    flagged = mask(pc.starts_with(sent, NOT_UNICODE))
    stored = pc.if_else(flagged, pc.binary_replace_slice(sent, 0, 1, b""), sent)
    if not is_converted(column):
        return stored
    converted = only(beyond_ascii(sent) & ~flagged, sent).view(TEXT)
    return pc.coalesce(each_distinct(converted, _writer(declared(column)), BYTES), stored)


def read_as(stored: pa.Array, encoding: str) -> pa.Array:
    """Null where the bytes are not valid in the encoding."""
    reader = _reader(encoding)

    def read(value: bytes) -> str | None:
        try:
            text = reader(value)
            text.encode()  # A few codecs can give half of a surrogate pair.
        except UnicodeError:
            return None
        return text

    if codec_of(encoding) != "utf-8":
        return each_distinct(stored, read, TEXT)
    try:
        return stored.cast(TEXT)
    except pa.ArrowInvalid:
        others = beyond_ascii(stored)
        return pc.if_else(others, each_distinct(only(others, stored), read, TEXT), stored.view(TEXT))


def codec_of(encoding: str) -> str | None:
    """Python's name for a text encoding; None for any other word."""
    name = "utf-8" if encoding.startswith("utf8m") and encoding in _AS_STORED else CODECS.get(encoding, encoding)
    try:
        "a".encode(name)  # It refuses the codecs that are not for text, such as base64.
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        return None


@cache
def _bytes_of(charset: str) -> dict[int, int]:
    """For a character set with characters of the server's own. Each of those has one byte a character."""
    known = {bytes([byte]).decode(CODECS[charset], "ignore"): byte for byte in range(256)}
    return {ord(character): byte for character, byte in (_SERVERS_OWN[charset] | known).items() if character}


def _writer(charset: str) -> Callable[[str], bytes]:
    if charset not in _SERVERS_OWN:
        return lambda text: text.encode(CODECS[charset])
    table = _bytes_of(charset)
    return lambda text: codecs.charmap_encode(text, "strict", table)[0]


def _reader(encoding: str) -> Callable[[bytes], str]:
    if encoding == "latin1":
        # To MySQL and to browsers it is Windows-1252, with control characters for the five bytes which that lacks.
        table = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
        return lambda value: codecs.charmap_decode(value, "strict", table)[0]
    codec = codec_of(encoding) or encoding
    return lambda value: value.decode(codec)
