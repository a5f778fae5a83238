"""Read the binlog, as a replica would."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pymysql
from pymysqlreplication import BinLogStreamReader, event, row_event

from airflow_rdb2mongo.columns.schema import Table
from airflow_rdb2mongo.errors import RefusedError, TransientError
from airflow_rdb2mongo.sources.changes import Change, Gap, Position
from airflow_rdb2mongo.sources.mysql import packets
from airflow_rdb2mongo.sources.mysql.connection import DENIED
from airflow_rdb2mongo.sources.mysql.images import Decoder, UnreadableError
from airflow_rdb2mongo.sources.mysql.login import connect
from airflow_rdb2mongo.sources.mysql.positions import position
from airflow_rdb2mongo.sources.mysql.statements import gap_of, is_about_a_database

# It warns of settings that only its own decoder needs.
logging.getLogger("pymysqlreplication").setLevel(logging.ERROR)

_CANNOT_SEND, _ACCESS_DENIED = 1236, 1045
_UPDATES = (row_event.UpdateRowsEvent, row_event.PartialUpdateRowsEvent)
_ROWS = (row_event.WriteRowsEvent, row_event.DeleteRowsEvent, *_UPDATES)
# Every event that the log can end with is among these, so a read never waits past its end.
_EVENTS = (
    *(event.XidEvent, event.QueryEvent, event.XAPrepareEvent, event.ExecuteLoadQueryEvent, event.NotImplementedEvent),
    *(event.RotateEvent, event.FormatDescriptionEvent, event.PreviousGtidsEvent, event.HeartbeatLogEvent),
    *(event.MariadbGtidListEvent, event.MariadbBinLogCheckPointEvent, *_ROWS),
)
# Types that the library does not know and that change no rows: LOAD DATA's blocks, GTIDs, group replication's.
_HARMLESS = {9, 11, 28, 34, 36, 37, 41, 42}
_INCIDENT, _COMPRESSED_TRANSACTION, _COMPRESSED_STATEMENT = 26, 40, 165
_COMPRESSED_ROWS = range(166, 172)


class Binlog:
    """The changes to some tables, with the values of their `wanted` columns. It stays connected between reads."""

    def __init__(
        self, login: dict[str, Any], database: str, wanted: dict[Table, set[str]], ignores_case: bool, refusal: str
    ) -> None:
        self._login, self._database, self._refusal = login, database, refusal
        # By database and table.
        self._wanted = {table.location or (database, table.name): (table, columns) for table, columns in wanted.items()}
        # By database, each table's name there and ours for it.
        self._names: dict[str, dict[str, str]] = {database: {}}
        for (schema, name), (table, _) in self._wanted.items():
            self._names.setdefault(schema, {})[name] = table.name
        if ignores_case:
            self._wanted |= {tuple(map(str.lower, place)): each for place, each in self._wanted.items()}
        self._stream: Any = None
        self._decoders: dict[int, Decoder] = {}
        # The XA transactions that are prepared: logged, but not yet committed.
        self._prepared: set[str] = set()
        self._at = self.reached = Position(0, 0, "", 0)

    def close(self) -> None:
        if self._stream:
            with suppress(pymysql.Error):
                self._stream.close()
        self._stream = None

    def read(self, start: Position, end: Position) -> Iterator[Change | Gap]:
        if end < start:
            yield Gap("the binlog was reset, or the server was restored to an earlier time")
        elif start < end:
            self.reached, ended = start, False
            try:
                yield from self._events(start, end)
                ended = True
            except pymysql.Error as error:
                yield self._gap_or_raise(error)
            except Exception as error:  # The library raises whatever its parsing runs into.
                yield Gap(f"the binlog holds an event that cannot be read ({type(error).__name__})")
            finally:
                if not ended or self._prepared or self._at != end:
                    self.close()
            if ended and self._prepared:
                return
        self.reached = end

    def _gap_or_raise(self, error: pymysql.Error) -> Gap:
        code, message = error.args if len(error.args) == 2 else (0, error)
        if code == _CANNOT_SEND:
            return Gap(f"the binlog from {self.reached.file} on was purged, or cannot be sent ({message})")
        if code in (*DENIED, _ACCESS_DENIED):
            raise RefusedError(self._refusal) from None
        raise TransientError(f"The source's binlog was cut off: {message} (error {code})") from None

    def _open(self, start: Position) -> None:
        self.close()
        self._decoders, self._prepared, self._at = {}, set(), start
        self._stream = BinLogStreamReader(
            dict(self._login),
            server_id=2**31 + secrets.randbelow(2**31 - 1),  # Of two readers with one id, the server drops the first.
            log_file=start.file,
            log_pos=start.offset,
            resume_stream=True,
            blocking=True,
            slave_heartbeat=1,
            only_events=_EVENTS,
            filter_non_implemented_events=False,
            only_schemas={schema for schema, _ in self._wanted},
            only_tables={name for _, name in self._wanted},
            freeze_schema=True,
            enable_logging=False,
            pymysql_wrapper=connect,
        )

    def _events(self, start: Position, end: Position) -> Iterator[Change | Gap]:
        is_new = not self._stream or self._at != start
        if is_new:
            self._open(start)
        stream, file, number, last, latest = self._stream, start.file, start.number, start.offset, start.at
        while (number, last) < (end.number, end.offset):
            found = stream.fetchone()
            if found is None:
                raise pymysql.OperationalError(0, "the server ended it")
            kind = type(found)
            if stream.log_file != file:  # After a crash no event says so, and the tables' numbers are given anew.
                file, number, last = stream.log_file, position(stream.log_file, 0, 0).number, 0
                packets.forget_tables(stream)
                self._decoders = {}
            # An event has 32 bits for its offset, so past 4 GiB of one file there is no position to go on from.
            if stream.log_pos >= last:
                last = stream.log_pos
            elif last > 2**31:
                last += (stream.log_pos - last) % 2**32
            if kind in _ROWS:
                yield from self._changes(found)
                continue
            if kind is event.FormatDescriptionEvent and is_new:
                is_new = False
                if found.timestamp > start.at + 1:
                    yield Gap("the binlog was reset: another file now has the name of the one last read")
                    self.close()
                    return
            latest = max(latest, min(found.timestamp, end.at))
            if kind is not event.XidEvent and (gap := self._gap(found)):
                yield gap
            ends_one = kind is event.XidEvent or (kind is event.QueryEvent and found.query == "COMMIT")
            if ends_one and not self._prepared and last < 2**32:
                self.reached = min(Position(number, last, file, latest), end)
        self._at = replace(end, number=number, offset=last)

    def _changes(self, found: Any) -> Iterator[Change | Gap]:
        if (found.schema, found.table) not in self._wanted:  # The library filters on each of the two by itself.
            return
        table, columns = self._wanted[found.schema, found.table]
        name, kind = table.name, type(found)
        data, bitmaps = packets.undecoded_rows(found, kind in _UPDATES)
        try:
            if not (decoder := self._decoders.get(found.table_id)):
                decoder = self._decoders[found.table_id] = Decoder(table, packets.logged_columns(found), columns)
            rows = decoder.images(data, bitmaps, kind is row_event.PartialUpdateRowsEvent)
            if kind is row_event.WriteRowsEvent:
                yield from (Change(name, None, row) for [row] in rows)
            elif kind is row_event.DeleteRowsEvent:
                yield from (Change(name, row, None) for [row] in rows)
            else:
                yield from (Change(name, *row) for row in rows)
        except UnreadableError as error:
            yield Gap(f'the binlog\'s rows of "{name}" cannot be read: {error}', frozenset([name]))

    def _gap(self, found: Any) -> Gap | None:
        kind, code = type(found), found.event_type
        if kind is event.QueryEvent and found.query != "BEGIN":
            if found.query.startswith(("XA COMMIT ", "XA ROLLBACK ")):
                return self._end_xa(found.query)
            return self._gap_of_statement(found.query, found.schema.decode(errors="replace"))
        if kind is event.XAPrepareEvent and not found.one_phase:
            self._prepared.add(f"X'{found.xid_gtrid.hex()}',X'{found.xid_bqual.hex()}',{found.xid_format_id}".lower())
        if kind is event.ExecuteLoadQueryEvent:
            return gap_of("LOAD DATA", self._database, self._database, ())
        if kind is not event.NotImplementedEvent or code in _HARMLESS or packets.is_ignorable(found):
            return None
        if code in _COMPRESSED_ROWS:
            logged = packets.table_of_compressed(self._stream, found)
            names = frozenset([self._wanted[logged][0].name] if logged in self._wanted else ())
            return Gap("the binlog is compressed (set log_bin_compress=OFF)", names) if names else None
        if code in (_COMPRESSED_TRANSACTION, _COMPRESSED_STATEMENT):
            setting = "binlog_transaction_compression" if code == _COMPRESSED_TRANSACTION else "log_bin_compress"
            return Gap(f"the binlog is compressed (set {setting}=OFF)")
        if code == _INCIDENT:
            return Gap("the server noted in the binlog that it lost events")
        return Gap(f"the binlog holds an event of the unknown type {code}")

    def _gap_of_statement(self, statement: str, default_database: str) -> Gap | None:
        reason, tables = None, set[str]()
        for database, names in self._names.items():
            if gap := gap_of(statement, default_database, database, names):
                if gap.tables is None and (len(self._names) == 1 or not is_about_a_database(statement)):
                    return gap
                reason = reason or gap.reason
                tables.update(names[name] for name in gap.tables or names)
        return Gap(reason, frozenset(tables)) if reason else None

    def _end_xa(self, statement: str) -> Gap | None:
        """Its rows were given when it was prepared, and `reached` has stayed before them since."""
        _, verb, xid = statement.lower().split(" ", 2)
        if xid in self._prepared:
            self._prepared.remove(xid)
            return None
        if verb == "commit":
            return Gap("an XA transaction was committed that had been prepared before the load")
        return None
