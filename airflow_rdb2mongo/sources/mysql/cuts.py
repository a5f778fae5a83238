"""Find the values that the server cut short, or made NULL, while it worked out a view, a condition or a column.

Only a warning tells of that. The count that comes with a result is not used, since a proxy may drop it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.sources.mysql.connection import Connection
from airflow_rdb2mongo.sources.mysql.sql import DIALECT

RAISE_PACKET = "Raise the source's max_allowed_packet"
# By the warning's code: UNCOMPRESS, GROUP_CONCAT, any other function, and a recursive query on MariaDB.
_CURES = {
    "1256": RAISE_PACKET,
    "1260": RAISE_PACKET,
    "1301": RAISE_PACKET,
    "1931": "Raise the source's max_recursive_iterations",
}
# A cut ends on a whole character, so it may fall this far short of the limit.
_CHARACTER_BYTES = 4


@dataclass(frozen=True)
class Cut:
    """It is not `certain` where the server has more warnings than it lists."""

    why: str
    cure: str
    certain: bool = True

    def error(self, what: str) -> DataError:
        failed = "did not give" if self.certain else "may not have given"
        return DataError(f"The source {failed} {what} whole: {self.why}. {self.cure}, and run again.")


def last_cut(connection: Connection) -> Cut | None:
    """In the connection's last statement."""
    count = int(connection.rows("SHOW COUNT(*) WARNINGS")[0][0])
    listed = connection.rows("SHOW WARNINGS") if count else []
    for _, code, message in listed:
        if code in _CURES:  # These messages quote no value.
            return Cut(message.rstrip("."), _CURES[code])
    if len(listed) >= count:
        return None
    why = f"it raised {count:,} warnings and listed {len(listed):,}, so one about a cut value may be hidden"
    return Cut(why, "Mend the SQL that warns, read fewer rows at a time with chunk-by, or bypass any proxy", False)


def refuse_if_cut(connection: Connection, node: TableNode, columns: Sequence[Column], clause: str) -> None:
    """Call it right after reading the `columns` with the `clause`."""
    if (cut := last_cut(connection)) is None:
        return
    computed = [column for column in columns if node.table.is_view or column.expression]
    suspects = _suspects(connection, node, [column for column in computed if column.is_long], clause)
    if not suspects and cut.certain:
        suspects = _suspects(connection, node, [column for column in computed if not column.is_long], clause)
    if suspects:
        raise cut.error(" or ".join(f'"{node.table.name}.{column.name}"' for column in suspects))
    if cut.certain:
        raise cut.error(f'a value in the SQL that chooses the rows of "{node.table.name}"')


def _suspects(connection: Connection, node: TableNode, columns: Sequence[Column], clause: str) -> list[Column]:
    """Those that warn when read alone. All do in a view that is worked out whole, so their values decide then."""
    warned, at_limit, with_nulls = [], [], []
    for column in columns:
        name = DIALECT.qualified(node, column)
        [(spare, nulls)] = connection.rows(
            f"SELECT CAST(LEAST(@@max_allowed_packet, @@group_concat_max_len) AS SIGNED) - MAX(LENGTH({name})), "
            f"COUNT(*) - COUNT({name}) {clause}"
        )
        if last_cut(connection):
            warned.append(column)
            if spare and abs(int(spare)) <= _CHARACTER_BYTES:
                at_limit.append(column)
            if int(nulls):
                with_nulls.append(column)
    return at_limit or with_nulls or warned
