"""Phase 1: read one chunk's rows, from all its tables, in one snapshot."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.chunk import Chunk, Span
from airflow_rdb2mongo.chunks.identity import identities, spelling
from airflow_rdb2mongo.chunks.outputs import Extracted
from airflow_rdb2mongo.columns.fragments import Numbers, mask, starts
from airflow_rdb2mongo.errors import DataError, TransientError
from airflow_rdb2mongo.layout.groups import GROUP_SIZE
from airflow_rdb2mongo.layout.model import Collection, TableNode
from airflow_rdb2mongo.sources.reach import count_unreached
from airflow_rdb2mongo.sources.source import Rows, Selection, Source

# Beyond this a chunk is cut before it is read. A cell takes about `_CELL_BYTES`, besides any long value.
MAX_BYTES, _CELL_BYTES = 48 * 2**20, 24
# A group cannot be cut, and may be most of a table. Past this it is refused, where it would exhaust memory.
MAX_GROUP_BYTES = 2**30


class TooHeavy(Exception):
    """The chunk's rows would not fit. About `rows` of its top rows would."""

    def __init__(self, rows: int) -> None:
        self.rows = rows


def extract(
    source: Source,
    collection: Collection,
    span: Span,
    bounded: bool = False,
    only: str | None = None,
    uncut_too: bool = False,
) -> Chunk:
    """With `only`, the rows that meet that condition, in place of the span's.

    `bounded` raises `TooHeavy` for rows that can be cut, and with `uncut_too` even for a single one.
    """
    *above, top = collection.lineage(span.path)
    reader = _Reader(source, bounded, uncut_too, is_orphan_scan=bool(above))
    reading, total, unreached = new_reading(), None, None
    with source.snapshot(top.with_others):
        if above and not only:
            total, unreached = _count_range(source, (*above, top), span)
            reader.top_rows = total
        selection = source.select(top, span.low, span.high, without=above[-1] if above else None)
        selection = Selection((top,), only) if only else selection
        # A looked-up row needs no parent, so its orphan scan has only to count.
        read_node(reader, selection, None, exists=not (above and top.joined.lookup))
    reader.extracted[top.path] = replace(reader.extracted[top.path], total=total, unreached=unreached)
    return Chunk(collection, span, reading, reader.extracted)


def new_reading() -> str:
    return f"{time.time_ns():020d}"


def weight(node: TableNode, rows: int, long_bytes: int) -> int:
    return rows * len(node.columns) * _CELL_BYTES + long_bytes


def balance(node: TableNode, counted: int, sent: int) -> None:
    if sent != counted:
        raise TransientError(
            f'The rows of "{node.table.name}" do not balance: the source counted {counted:,} and sent {sent:,}. '
            "The table has no transactions and is being written to, or a where= gives changing answers."
        )


@dataclass
class _Reader:
    source: Source
    bounded: bool
    uncut_too: bool
    is_orphan_scan: bool
    top_rows: int = 0
    weight: int = 0
    extracted: dict[str, Extracted] = field(default_factory=dict)

    def weigh(self, node: TableNode, rows: int, long_bytes: int, copies: int) -> None:
        """A looked-up row is read once, but copied into the document of each row that points at it."""
        self.weight += weight(node, rows, long_bytes * max(copies, rows) // max(rows, 1))
        if self.bounded and self.weight > MAX_BYTES and (self.top_rows > 1 or self.uncut_too):
            raise TooHeavy(max(self.top_rows * MAX_BYTES // (3 * self.weight), 1))


def _count_range(source: Source, lineage: tuple[TableNode, ...], span: Span) -> tuple[int, int | None]:
    """The rows in an orphan scan's range and, for a shared node, how many of them no parent leads to."""
    selection = source.select(lineage[-1], span.low, span.high)
    total, whole = source.count(selection), span.low is None and span.high is None
    return total, count_unreached(source, lineage, selection, total, whole) if lineage[-1].shared else None


def read_node(
    reader: _Reader, selection: Selection, offered: list[pa.Array] | None, exists: bool, accounted: bool = True
) -> None:
    """A node that is not `accounted` belongs to another collection, which counts the rows that it does not read."""
    source, node = reader.source, selection.lineage[-1]
    wanted, long_bytes = source.measure(selection) if exists else (0, 0)
    total = source.count(selection) if exists and accounted and (selection.is_filtered or node.is_grouped) else wanted
    reader.top_rows = reader.top_rows or total
    reader.weigh(node, wanted, long_bytes, len(offered[0]) if offered and accounted and node.joined.lookup else 0)
    if selection.lineage[0].is_grouped and node.link and weight(node, wanted, long_bytes) > MAX_GROUP_BYTES:
        root = selection.lineage[0]
        raise DataError(
            f'One value of "{root.key[0].name}" has about {wanted:,} rows of "{node.table.name}", far too many for a '
            f'document of "{root.path}". Leave it out with where= on the <collection>, or group by another column.'
        )
    rows = source.read(selection, offered or ()) if wanted else source.nothing(selection)
    groups = slots = all_ids = missing = None
    if offered is not None:
        order, groups, slots = _link(rows.matched, offered)
        rows = rows if order is None else rows.take(order)
    balance(node, wanted, len(rows))
    read = int(rows.columns[GROUP_SIZE.name].to_numpy().sum()) if node.is_grouped else wanted
    unfiltered = source.keys(selection) if node.shared and total > wanted else None
    if unfiltered is not None:
        all_ids = _identities(node, unfiltered, offered is not None)
    if offered is not None and accounted and node.joined.is_pointer and not reader.is_orphan_scan:
        # A row that the node's own `where` keeps out is there all the same.
        known = _link(unfiltered.matched, offered)[1:] if node.where and unfiltered is not None else (groups, slots)
        missing = _unmatched(offered, *known)
    reader.extracted[node.path] = Extracted(rows.columns, total, total - read, groups, slots, all_ids, missing)
    for child in node.children:
        read_node(reader, selection.below(child), rows.offered[child.path], total > 0, accounted)
    if wanted:
        for other in node.homes if reader.is_orphan_scan else node.targets:
            read_node(
                reader, Selection((*selection.lineage[:-1], other), selection.top), offered, True, accounted=False
            )


def _unmatched(offered: list[pa.Array], groups: Numbers | None, slots: Numbers | None) -> Numbers:
    """The parent's rows whose pointer is not NULL and has an empty group."""
    assert groups is not None and slots is not None
    present = (mask(part.is_valid()) for part in offered)
    return np.flatnonzero(np.logical_and.reduce([np.diff(groups)[slots] == 0, *present]))


def _identities(node: TableNode, rows: Rows, linked: bool) -> pa.Array:
    groups = pc.dictionary_encode(spelling(rows.matched)).indices.to_numpy() if linked else None
    return identities([rows.columns[column.name] for column in node.key], not node.table.key, groups)


def _link(matched: Sequence[pa.Array], offered: Sequence[pa.Array]) -> tuple[Numbers | None, Numbers, Numbers]:
    """Group rows by the parent value that the source matched them with.

    Gives the order to put the rows in (None if they are in it), where each group starts, and each parent's group.
    """
    if len(matched) == 1 and matched[0].type == offered[0].type:
        own, theirs = matched[0], offered[0]
    else:
        own, theirs = spelling(matched), spelling(offered)
    # Rows mostly arrive in runs of one value, and a run needs only one look-up.
    runs = pc.run_end_encode(own, run_end_type=pa.int64())
    lengths = np.diff(runs.run_ends.to_numpy(), prepend=0)
    distinct = pc.dictionary_encode(runs.values, null_encoding="encode")
    count, codes = len(distinct.dictionary), distinct.indices.to_numpy()
    slots = pc.index_in(theirs, distinct.dictionary, skip_nulls=True).fill_null(count).to_numpy()
    wanted = np.zeros(count + 1, bool)
    wanted[slots] = True
    if len(codes) == count and wanted[:count].all():
        return None, starts(np.append(lengths, 0)), slots
    groups = np.repeat(codes, lengths)
    rows = np.flatnonzero(wanted[groups])
    return rows[np.argsort(groups[rows], kind="stable")], starts(np.bincount(groups[rows], minlength=count + 1)), slots
