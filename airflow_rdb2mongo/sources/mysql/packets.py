"""Every use of mysql-replication's internals: it has no public way to give an event's undecoded bytes or its flags.

Its version is capped for this file's sake. tests/sources/test_packets.py says whether a newer one will do.
"""

from typing import Any, NamedTuple

_IGNORABLE_FLAG = 0x80
# After the packet's status byte and the event's header.
_TABLE_ID = slice(20, 26)


class LoggedColumn(NamedTuple):
    """How the log stores a column, in the library's words. Each `type` has only some of the other fields."""

    type: int
    max_length: int = 0
    length_size: int = 0
    size: int = 0
    bytes: int = 0
    precision: int = 0
    decimals: int = 0
    fsp: int = 0


def logged_columns(event: Any) -> list[LoggedColumn]:
    return [LoggedColumn(*(column.data.get(name, 0) for name in LoggedColumn._fields)) for column in event.columns]


def undecoded_rows(event: Any, is_update: bool) -> tuple[bytes, list[bytes]]:
    """The rows' bytes, and for each image of a row, the bitmap of the columns that it has."""
    data = event.packet.read(event.event_size - event.packet.read_bytes)
    if is_update:
        return data, [event.columns_present_bitmap, event.columns_present_bitmap2]
    return data, [event.columns_present_bitmap]


def is_ignorable(event: Any) -> bool:
    return bool(event.packet.flags & _IGNORABLE_FLAG)


def table_of_compressed(stream: Any, event: Any) -> tuple[str, str] | None:
    """Its database and name. None for a table that the stream filters out."""
    table = stream.table_map.get(int.from_bytes(event.packet.get_all_data()[_TABLE_ID], "little"))
    return (table.schema, table.table) if table else None


def forget_tables(stream: Any) -> None:
    stream.table_map = {}
