"""Find the columns that declare a legacy character set and hold UTF-8, whose text would arrive garbled."""

from collections import Counter
from xml.sax.saxutils import quoteattr

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.columns import charsets
from airflow_rdb2mongo.columns.schema import Column
from airflow_rdb2mongo.layout.model import TableNode

# Western text is all but never valid UTF-8 by chance. A short Cyrillic or Chinese word now and then is.
_WESTERN = ("latin1", "ascii", "win1252", "latin9")
_SHARE_BY_CHANCE = 0.05


class Misdeclared:
    """Give `add` every chunk of a collection, extracted or later, and then ask for the `warnings`."""

    def __init__(self) -> None:
        # By the node's path and the field's position: the values that are not ASCII, and those of them that are UTF-8.
        self._seen: Counter[tuple[str, int]] = Counter()
        self._utf8: Counter[tuple[str, int]] = Counter()
        self._nodes: dict[str, TableNode] = {}

    def add(self, chunk: Chunk) -> None:
        for node in chunk.top.walk():
            self._nodes[node.path] = node
            for position, field in enumerate(node.fields):
                column = field.column
                if column and _may_be_misdeclared(column) and not (field.rules.encodings or node.total):
                    raw = chunk.raw(node, column)
                    stored = charsets.stored_bytes(column, raw.filter(charsets.beyond_ascii(raw)))
                    self._seen[node.path, position] += len(stored)
                    self._utf8[node.path, position] += len(stored) - charsets.read_as(stored, "utf-8").null_count

    def warnings(self) -> list[str]:
        found = []
        for (path, position), utf8 in self._utf8.items():
            node, seen = self._nodes[path], self._seen[path, position]
            field = node.fields[position]
            assert field.column is not None
            charset = charsets.declared(field.column)
            if utf8 <= (0 if charset in _WESTERN else seen * _SHARE_BY_CHANCE):
                continue
            source = "" if field.name == field.column.name else f" from={quoteattr(field.column.name)}"
            # The column's own character set comes second, or the values that are right as they are would be set aside.
            encodings = "utf-8" if utf8 == seen else f"utf-8, {charset}"
            found.append(
                f'In "{path}", {node.table.name}.{field.column.name} is declared {charset}, but {utf8:,} of its '
                f"{seen:,} values beyond ASCII are UTF-8, and would arrive garbled. To read them as UTF-8, write "
                f'<field name={quoteattr(field.name)}{source} encoding="{encodings}"/>'
            )
        return found


def _may_be_misdeclared(column: Column) -> bool:
    return charsets.is_converted(column) and charsets.has_stored_bytes(column)
