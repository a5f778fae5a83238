"""Count each shared row once: sets of row ids that spill to disk when they are too large for memory."""

import os
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.bson_bytes import DIGEST
from airflow_rdb2mongo.columns.fragments import Numbers, raw_items, starts
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.errors import TransientError

# The identities held at once. Further ones go to a temporary file, sorted into buckets by their first bytes.
IN_MEMORY = 500_000
_BUCKETS = 2048


class RowSets:
    def __init__(self) -> None:
        self._held: dict[tuple[str, ...], list[pa.Array]] = defaultdict(list)
        self._count = 0
        # For each piece of the file, its set and where each of its buckets starts.
        self._pieces: list[tuple[tuple[str, ...], Numbers]] = []

    def add(self, arrays: NamedArrays) -> None:
        for name, rows in arrays.items():
            self._held[name].append(rows)
            self._count += len(rows)
        if self._count > IN_MEMORY:
            distinct = self._take_held()
            if sum(map(len, distinct.values())) > IN_MEMORY // 2:
                self._spill(distinct)
            else:
                self.add(distinct)

    def slices(self) -> Iterator[NamedArrays]:
        """The sets, a bounded part at a time. An identity is in one slice only, and once in each of its sets."""
        if not self._pieces:
            yield self._take_held()
            return
        self._spill(self._take_held())
        ends = np.cumsum(sum(np.diff(places) for _, places in self._pieces))
        cuts = np.flatnonzero(np.diff(ends // (DIGEST.byte_width * IN_MEMORY))) + 1
        for first, last in zip([0, *cuts], [*cuts, _BUCKETS], strict=True):
            for name, places in self._pieces:
                data = pa.py_buffer(os.pread(self._file.fileno(), places[last] - places[first], places[first]))
                self._held[name].append(pa.Array.from_buffers(DIGEST, len(data) // DIGEST.byte_width, [None, data]))
            yield self._take_held()

    def _take_held(self) -> NamedArrays:
        held, self._held, self._count = self._held, defaultdict(list), 0
        return {name: pc.unique(pa.chunked_array(arrays)) for name, arrays in held.items()}

    def _spill(self, arrays: NamedArrays) -> None:
        for name, rows in arrays.items():
            items = raw_items(rows, "V16")
            buckets = items.view("<u2")[::8] % _BUCKETS
            try:
                start = self._file.tell()
                self._file.write(items[np.argsort(buckets, kind="stable")].tobytes())
                self._file.flush()
            except OSError as error:
                raise TransientError(
                    f"Cannot write the temporary file in which rows are counted: {error.strerror}. "
                    "Make room, or set TMPDIR to another folder."
                ) from None
            self._pieces.append((name, start + items.itemsize * starts(np.bincount(buckets, minlength=_BUCKETS))))

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def distinct(named: Iterable[NamedArrays]) -> Iterator[NamedArrays]:
    """As `RowSets.slices`. The arrays are read once, and only when the first slice is asked for."""
    sets = RowSets()
    for arrays in named:
        sets.add(arrays)
    yield from sets.slices()
