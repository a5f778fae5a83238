"""A MySQL or MariaDB database, as the engine asks things of it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.pieces import Numbers
from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.errors import MappingError, Mistake, RefusedError, did_you_mean
from airflow_rdb2mongo.layout.clocks import runs_sql
from airflow_rdb2mongo.layout.model import Order, Use
from airflow_rdb2mongo.layout.names import Catalog, match_name
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.sources.mysql import dictionary, sql
from airflow_rdb2mongo.sources.mysql.connection import DENIED, Connection, SqlError
from airflow_rdb2mongo.sources.mysql.reader import Projection
from airflow_rdb2mongo.sources.mysql.settings import MySqlSettings
from airflow_rdb2mongo.sources.mysql.sql import Bound

_UTC_NAMES = ("UTC", "+00:00", "ETC/UTC", "UCT", "UNIVERSAL", "ZULU", "COORDINATED UNIVERSAL TIME")
_BROKEN_VIEW = 1356
# From 1,000 values MariaDB turns a list into a subquery, and far beyond MySQL gives up on the index.
_LIST_LENGTH = 999


@dataclass(frozen=True)
class Selection:
    """The rows of one use that lie under the rows of `lineage[0]` which meet `top`."""

    lineage: tuple[Use, ...]
    top: str

    def below(self, child: Use) -> "Selection":
        return Selection((*self.lineage, child), self.top)

    @property
    def is_filtered(self) -> bool:
        return any(use.where for use in self.lineage)


@dataclass(frozen=True)
class Rows:
    """`matched` is the parent value that each row was matched with; `offered`, by child, each row's own value."""

    columns: dict[str, pa.Array]
    matched: list[pa.Array]
    offered: dict[str, list[pa.Array]]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def take(self, rows: Numbers) -> "Rows":
        return Rows(
            {name: values.take(rows) for name, values in self.columns.items()},
            [values.take(rows) for values in self.matched],
            {path: [values.take(rows) for values in columns] for path, columns in self.offered.items()},
        )


class MySqlSource:
    def __init__(self, settings: MySqlSettings, mapping: Mapping) -> None:
        self._connection = Connection(settings)
        self._database = mapping.source.name
        try:
            self._connection.run(f"USE {sql.quote(self._database)}")
        except SqlError as error:
            if error.code in DENIED:
                raise RefusedError(f"{error.message}. Ask for: {self._grant('*')}") from None
            others = [row[0] for row in self._connection.rows("SHOW DATABASES")]
            message = f'The source has no database "{self._database}".{did_you_mean(self._database, others)}'
            raise MappingError([Mistake(mapping.file, mapping.source.line, message)]) from None

    def close(self) -> None:
        self._connection.close()

    def origin(self, root: Use) -> dict[str, str]:
        """What a collection is bound to. MariaDB has no server UUID; no two servers share a host and a data folder."""
        parts = "@@hostname, @@datadir" if self._connection.is_mariadb else "@@server_uuid"
        server = ":".join(self._connection.rows(f"SELECT {parts}")[0])
        return {"server": server, "database": self._database, "table": root.table.name}

    def catalog(self, wanted: Iterable[str]) -> tuple[Catalog, list[str]]:
        """The dictionary of the wanted tables, and the grants that are missing to read them whole."""
        visible = dictionary.table_names(self._connection)
        names = {match_name(name, visible) or name for name in wanted}
        denied = {name for name in names if self._is_denied(name)}
        # A user without a grant cannot tell a hidden table from a misspelt one. A near miss is taken for misspelt.
        denied -= {name for name in denied - visible if did_you_mean(name, visible)}
        [(zone, system_zone)] = self._connection.rows("SELECT @@global.time_zone, @@system_time_zone")
        zone = system_zone if zone == "SYSTEM" else zone
        tables = dictionary.read_tables(self._connection, (names & visible) - denied)
        missing = [
            f'The user may not read all of "{name}". Ask for: {self._grant(sql.quote(name))}' for name in sorted(denied)
        ]
        return Catalog(visible | denied, tables, zone, zone.upper() in _UTC_NAMES), missing

    def _is_denied(self, table: str) -> bool:
        """Column-level grants hide the other columns from the dictionary; only `*` shows that there are more."""
        try:
            self._connection.run(f"SELECT * FROM {sql.quote(table)} LIMIT 0")
        except SqlError as error:
            if error.code == _BROKEN_VIEW:
                raise
            return error.code in DENIED
        return False

    def _grant(self, tables: str) -> str:
        return f"GRANT SELECT ON {sql.quote(self._database)}.{tables} TO {self._user()};"

    def _user(self) -> str:
        user, _, host = self._connection.rows("SELECT CURRENT_USER()")[0][0].rpartition("@")
        return f"{sql.quote(user)}@{sql.quote(host)}"

    def filter_problem(self, use: Use) -> str | None:
        """Parsed bare as well as in parentheses, so that it is one condition and cannot close ours."""
        try:
            for condition in (*sql.own_filter(use), f"{use.where}\n"):
                self._connection.run(f"SELECT 1 FROM {sql.quote(use.table.name)} WHERE FALSE AND {condition} LIMIT 0")
        except SqlError as error:
            return error.message
        return None

    def snapshot(self, top: Use) -> AbstractContextManager[None]:
        return self._connection.snapshot(runs_sql(top), top.session_zone)

    def next_bound(
        self, use: Use, low: Bound | None, high: Bound | None, rows: int, ties: bool = False
    ) -> Bound | None:
        """The position about `rows` rows on from `low`, if that is before `high`.

        It reads the index alone, unless it may cut between `ties`: that sorts the whole range.
        """
        columns = use.cut_on + use.ties_on * ties
        if not columns:
            return None
        # Strictly after `low`, so that no chunk is empty of keys. A shorter bound stands before all its ties.
        inclusive = low is None or len(low) < len(columns)
        selected = ", ".join(sql.bound_value(use, column) for column in columns)
        found = self._connection.raw_rows(
            f"SELECT {selected} FROM {sql.quote(use.table.name)} "
            f"WHERE {sql.within(use, low and low[: len(columns)], high, inclusive)} "
            f"ORDER BY {', '.join(sql.qualified(use, column) for column in columns)} LIMIT 1 OFFSET "
            f"{rows - (not inclusive)}"
        )
        return found[0] if found else None

    def all_bounds(self, use: Use, low: Bound | None, high: Bound | None, rows: int, ties: bool) -> list[Bound]:
        """What `next_bound` would give, over and over, for the price of one sort."""
        columns = use.cut_on + use.ties_on * ties
        order = f"OVER (ORDER BY {', '.join(sql.qualified(use, column) for column in columns)})"
        selected = ", ".join(f"{sql.bound_value(use, column)} AS b{at}" for at, column in enumerate(columns))
        found = self._connection.raw_rows(
            f"SELECT * FROM (SELECT ROW_NUMBER() {order} AS n, RANK() {order} AS r, {selected} "
            f"FROM {sql.quote(use.table.name)} WHERE {sql.within(use, low, high)}) AS ranked "
            f"WHERE r > 1 AND (n - 1) % {rows} = 0 ORDER BY n"
        )
        return list({row[1]: row[2:] for row in found}.values())

    def threads_running(self) -> int:
        return int(self._connection.rows("SHOW GLOBAL STATUS LIKE 'Threads_running'")[0][1])

    def replica_lag(self) -> int | None:
        """Seconds, beyond any intended delay. 0 unless the source is a running replica; None without the grant."""
        try:
            channels = self._connection.records(
                "SHOW ALL SLAVES STATUS" if self._connection.is_mariadb else "SHOW REPLICA STATUS"
            )
        except SqlError:
            return None
        behind = "Seconds_Behind_Master" if self._connection.is_mariadb else "Seconds_Behind_Source"
        return max([0, *(int(channel[behind] or 0) - int(channel["SQL_Delay"] or 0) for channel in channels)])

    def unwatched_lag(self) -> str | None:
        """A warning, for what looks like a replica whose lag the user may not see."""
        if self.replica_lag() is not None or self._connection.rows("SELECT @@read_only")[0][0] in ("0", "OFF"):
            return None
        grant = "SLAVE MONITOR" if self._connection.is_mariadb else "REPLICATION CLIENT"
        return f"If the source is a replica, its lag is not watched. Ask for: GRANT {grant} ON *.* TO {self._user()};"

    def select(self, use: Use, low: Bound | None, high: Bound | None, without: Use | None = None) -> Selection:
        """A range of a table; with `without`, only its rows that have no such parent."""
        strays = [sql.has_no_parent(use, without)] if without else []
        return Selection((use,), sql.every([sql.within(use, low, high), *strays]))

    def select_keys(self, use: Use, keys: Sequence[sql.Key]) -> Selection:
        return Selection((use,), sql.any_key(use, keys))

    def count(self, selection: Selection) -> int:
        """Whatever any `where` says."""
        return int(
            self._connection.rows(f"SELECT COUNT(*) {sql.rows_of(selection.lineage, selection.top, False)}")[0][0]
        )

    def measure(self, selection: Selection) -> tuple[int, int]:
        """How many rows meet every `where`, and the bytes of their long columns."""
        use = selection.lineage[-1]
        sums = ["COUNT(*)", *(f"SUM({sql.size(use, column)})" for column in use.columns if column.is_long)]
        rows, *sizes = self._connection.rows(
            f"SELECT {', '.join(sums)} {sql.rows_of(selection.lineage, selection.top, True)}"
        )[0]
        return int(rows), sum(int(size or 0) for size in sizes)

    def measure_pieces(self, selection: Selection, cuts: Sequence[Bound]) -> list[tuple[int, int, int]]:
        """For each piece of a table's range: `count`, then the two figures of `measure`."""
        [use] = selection.lineage
        values = ["1", *(sql.size(use, column) for column in use.columns if column.is_long)]
        sums = ", ".join(f"SUM(CASE WHEN {sql.every(sql.own_filter(use))} THEN {value} END)" for value in values)
        sizes = [(0, 0, 0)] * (len(cuts) + 1)
        for number, total, wanted, *lengths in self._connection.rows(
            f"SELECT {sql.piece(use, cuts)}, COUNT(*), {sums} {sql.rows_of([use], selection.top, False)} GROUP BY 1"
        ):
            sizes[int(number)] = int(total), int(wanted or 0), sum(int(length or 0) for length in lengths)
        return sizes

    def stream(
        self, selection: Selection, cuts: Sequence[Bound], rows: int
    ) -> Iterator[tuple[Numbers, dict[str, pa.Array]]]:
        """A table's range in no order, so many rows at a time, each with the number of its piece."""
        [use] = selection.lineage
        piece = sql.piece(use, cuts)
        projection = Projection(use, use.columns, [piece])
        for block in self._connection.stream(f"{projection.select} {sql.rows_of([use], selection.top, True)}", rows):
            raw, sent = projection.read([block])
            yield sent[piece].cast(pa.int64()).to_numpy(), raw

    def has_rows(self, use: Use, at_least: int) -> bool:
        return bool(
            self._connection.raw_rows(f"SELECT 1 FROM {sql.quote(use.table.name)} LIMIT 1 OFFSET {at_least - 1}")
        )

    def keys(self, selection: Selection) -> Rows:
        """The keys of all the rows, whatever any `where` says."""
        use = selection.lineage[-1]
        rows = sql.rows_of(selection.lineage, selection.top, filtered=False)
        return self._fetch(use, use.key, self._matched(selection), (), [rows])

    def read(self, selection: Selection, parent_values: Sequence[pa.Array] = ()) -> Rows:
        """A use's rows, in order within each parent. Rows that match none of `parent_values` may be among them."""
        use = selection.lineage[-1]
        # The top rows need no order. Where it costs no sort, the key's makes a preview show the first ones.
        order = sql.order_by(use, ()) if use.cut_on == use.table.key != () else ""
        rows = [sql.rows_of(selection.lineage, selection.top, filtered=True)]
        if len(selection.lineage) > 1:
            link = use.joined
            order = sql.order_by(use, [*(Order(column) for column in link.columns if link.by_integer), *link.order])
            if link.by_integer and len(link.columns) == 1 and use.table.is_indexed(link.columns):
                # Naming the values spares the server a join, and with it a sort.
                conditions = _integer_conditions(sql.qualified(use, link.columns[0]), parent_values[0])
                rows = [sql.rows_of((use,), condition, filtered=True) for condition in conditions]
        return self._fetch(
            use, use.columns, self._matched(selection), use.children, [f"{part} {order}" for part in rows]
        )

    def nothing(self, selection: Selection) -> Rows:
        use = selection.lineage[-1]
        return self._fetch(use, use.columns, self._matched(selection), use.children, [])

    def _matched(self, selection: Selection) -> list[str] | None:
        """None where a row's own join columns say which parent value it matched."""
        if len(selection.lineage) == 1:
            return []
        link = selection.lineage[-1].joined
        return None if link.by_integer else [sql.matched(position) for position in range(len(link.columns))]

    def _fetch(
        self,
        use: Use,
        columns: Sequence[Column],
        matched: list[str] | None,
        children: Sequence[Use],
        clauses: list[str],
    ) -> Rows:
        columns = list(dict.fromkeys([*columns, *(use.joined.columns if matched is None else ())]))
        offered = {
            child.path: [sql.exact(use, column) for column in child.joined.parent_columns]
            for child in children
            if not child.joined.by_integer
        }
        others = [*(matched or ()), *(term for terms in offered.values() for term in terms)]
        projection = Projection(use, columns, others)
        raw, sent = projection.read(self._connection.fetch([f"{projection.select} {clause}" for clause in clauses]))
        return Rows(
            raw,
            [raw[column.name] for column in use.joined.columns]
            if matched is None
            else [sent[term] for term in matched],
            {
                child.path: [sent[term] for term in offered[child.path]]
                if child.path in offered
                else [raw[column.name] for column in child.joined.parent_columns]
                for child in children
            },
        )


def _integer_conditions(name: str, values: pa.Array) -> list[str]:
    distinct = np.sort(pc.unique(values).drop_null().to_numpy())
    if len(distinct) and int(distinct[-1]) - int(distinct[0]) < 2 * len(distinct):
        return [f"{name} BETWEEN {distinct[0]} AND {distinct[-1]}"]
    lists = (distinct[start : start + _LIST_LENGTH].tolist() for start in range(0, len(distinct), _LIST_LENGTH))
    return [f"{name} IN ({','.join(map(str, part))})" for part in lists]
