"""Read one chunk's rows, from all its tables, in one snapshot."""

import time
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.bundle import Bundle
from airflow_rdb2mongo.columns.pieces import TEXT, Numbers, starts
from airflow_rdb2mongo.errors import TransientError
from airflow_rdb2mongo.layout.model import Collection, Use
from airflow_rdb2mongo.phases.chunk import Chunk, Span
from airflow_rdb2mongo.phases.identity import identities, spelling
from airflow_rdb2mongo.sources.mysql.source import MySqlSource, Rows, Selection


def extract(source: MySqlSource, collection: Collection, span: Span) -> Chunk:
    *above, top = collection.lineage(span.path)
    data: Bundle = {("reading",): pa.array([f"{time.time_ns():020d}"], TEXT)}
    with source.snapshot(top):
        if above:
            data[top.path, "total"] = pa.array([source.count(source.select(top, span.low, span.high), filtered=False)])
        selection = source.select(top, span.low, span.high, without=above[-1] if above else None)
        # A looked-up row needs no parent, so its sweep has only to count.
        _read(source, selection, None, data, exists=not (above and top.joined.lookup))
    return Chunk(collection, span, data)


def _read(
    source: MySqlSource, selection: Selection, offered: list[pa.Array] | None, data: Bundle, exists: bool
) -> None:
    use = selection.lineage[-1]
    total = source.count(selection, filtered=False) if exists else 0
    wanted = source.count(selection, filtered=True) if total and selection.is_filtered else total
    rows = source.read(selection, offered or ()) if wanted else source.nothing(selection)
    if offered is not None:
        order, groups, slots = _link(rows.matched, offered)
        rows = rows if order is None else rows.take(order)
        data[use.path, "groups"], data[use.path, "slot"] = pa.array(groups), pa.array(slots)
    if len(rows) != wanted:
        raise TransientError(
            f'The rows of "{use.table.name}" do not balance: the source counted {wanted:,} and sent {len(rows):,}. '
            "The table has no transactions and is being written to, or a where= gives changing answers."
        )
    data.update({(use.path, "raw", name): values for name, values in rows.columns.items()})
    data[use.path, "unread"] = pa.array([total - wanted])
    if use.shared and total > wanted:
        data[use.path, "unread-keys"] = _identities(use, source.keys(selection), offered is not None)
    for child in use.children:
        _read(source, selection.below(child), rows.offered[child.path], data, exists=total > 0)


def _identities(use: Use, rows: Rows, linked: bool) -> pa.Array:
    groups = pc.dictionary_encode(spelling(rows.matched)).indices.to_numpy() if linked else None
    return identities([rows.columns[column.name] for column in use.key], not use.table.key, groups)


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
