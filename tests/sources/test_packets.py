"""The binlog library's internals are as `packets` expects. It reads a recorded log, so no server is needed.

recorded_binlog.hex has one event a line, as MariaDB 10.11 sent them for:

    CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, s VARCHAR(300), b BINARY(3), d DECIMAL(5,2), e ENUM('x','y'),
        f BIT(9), w DATETIME(3), l TEXT) CHARSET latin1;
    INSERT INTO t VALUES (4000000000, 'é', 'a', -1.5, 'y', 257, '2020-01-02 03:04:05.678', 'long');
    SET binlog_row_image = MINIMAL; UPDATE t SET s = NULL; DELETE FROM t;
    SET GLOBAL log_bin_compress = ON; INSERT INTO t (id, l) VALUES (1, REPEAT('x', 999));
"""

import struct
from pathlib import Path

import pytest
from pymysql.protocol import MysqlPacket

from airflow_rdb2mongo.columns.schema import Column, Kind, Table
from airflow_rdb2mongo.sources.changes import Change, Gap
from airflow_rdb2mongo.sources.mysql import binlog
from airflow_rdb2mongo.sources.mysql.positions import position

RECORDED = [bytes.fromhex(line) for line in Path(__file__).with_name("recorded_binlog.hex").read_text().split()]
OPENING, TABLE_MAP, INSERT, COMMIT = RECORDED[:2], *RECORDED[3:6]
COLUMNS = (
    Column("id", Kind.INT64, "int", unsigned=True),
    Column("s", Kind.TEXT, "varchar", charset="latin1"),
    Column("b", Kind.BINARY, "binary"),
    Column("d", Kind.DECIMAL, "decimal", precision=5, scale=2),
    Column("e", Kind.TEXT, "enum", labels="enum('x','y')"),
    Column("f", Kind.UINT64, "bit"),
    Column("w", Kind.DATETIME, "datetime", scale=3),
    Column("l", Kind.TEXT, "text", charset="latin1"),
)


class Replay:
    """A connection, and its own cursor, that sends these events."""

    charset = "utf8mb4"

    def __init__(self, events):
        self.events = iter(events)

    def cursor(self):
        return self

    def execute(self, statement, arguments=None):
        self.row = ("binlog_checksum", "CRC32") if "BINLOG_CHECKSUM" in statement else None

    def fetchone(self):
        return self.row

    def get_server_info(self):
        return "10.11-MariaDB"

    def close(self):
        pass

    def _write_bytes(self, request):
        pass

    def _read_packet(self):
        return MysqlPacket(b"\0" + next(self.events), "utf8")


@pytest.fixture
def read(monkeypatch):
    def read(events, last_file="binlog.000001"):
        monkeypatch.setattr(binlog, "connect", lambda **login: Replay(events))
        table = Table("t", COLUMNS, (), (), False, True, 0, 0)
        reader = binlog.Binlog({}, "shop", {table: {column.name for column in COLUMNS}}, False, "")
        [logged_at], [offset] = struct.unpack_from("<I", COMMIT), struct.unpack_from("<I", events[-1], 13)
        return list(reader.read(position("binlog.000001", 2872, logged_at), position(last_file, offset, logged_at)))

    return read


def event(kind, body=b"", flags=0):
    """With no time or offset, as those that the server makes up while it sends."""
    return struct.pack("<IBIIIH", 0, kind, 1, 23 + len(body), 0, flags) + body + bytes(4)


def test_rows_are_decoded_from_their_own_bytes(read):
    key = {"id": b"4000000000"}
    rest = {"s": b"\xe9", "b": b"a\0\0", "d": b"-1.50", "e": b"2", "f": b"257", "w": b"2020-01-02 03:04:05.678"}
    assert read(RECORDED) == [
        Change("t", None, key | rest | {"l": b"long"}),
        Change("t", key, {"s": None}),
        Change("t", key, None),
        Gap("the binlog is compressed (set log_bin_compress=OFF)", frozenset("t")),
    ]


def test_an_unknown_event_is_a_gap_unless_flagged_ignorable(read):
    assert read([*OPENING, event(200), COMMIT]) == [Gap("the binlog holds an event of the unknown type 200")]
    assert read([*OPENING, event(200, flags=0x80), COMMIT]) == []


def test_a_table_id_names_another_table_after_a_crash(read):
    next_file = event(4, struct.pack("<Q", 4) + b"binlog.000002")
    other_table = TABLE_MAP.replace(b"\x01t\0", b"\x01u\0")
    assert len(read([*OPENING, TABLE_MAP, next_file, TABLE_MAP, INSERT, COMMIT], "binlog.000002")) == 1
    assert read([*OPENING, TABLE_MAP, next_file, other_table, INSERT, COMMIT], "binlog.000002") == []
