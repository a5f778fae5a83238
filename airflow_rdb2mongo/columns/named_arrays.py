"""Named Arrow arrays of any lengths, as one Arrow IPC file."""

import json
from collections.abc import Mapping
from types import SimpleNamespace
from typing import TypeAlias

import pyarrow as pa

NamedArrays: TypeAlias = dict[tuple[str, ...], pa.Array]


def pack(arrays: Mapping[tuple[str, ...], pa.Array]) -> bytes:
    return b"".join(packed_fragments(arrays))


def packed_fragments(arrays: Mapping[tuple[str, ...], pa.Array]) -> list[pa.Buffer]:
    """The file in fragments, which share the arrays' memory. It has one row, with a list column for each array."""
    lists = [pa.LargeListArray.from_arrays(pa.array([0, len(array)], pa.int64()), array) for array in arrays.values()]
    batch = pa.RecordBatch.from_arrays(lists, names=[json.dumps(name) for name in arrays])
    fragments: list[pa.Buffer] = []
    sink = pa.PythonFile(SimpleNamespace(write=fragments.append, closed=False), mode="w")
    with pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return fragments


def unpack(data: bytes) -> NamedArrays:
    batch = pa.ipc.open_file(data, options=pa.ipc.IpcReadOptions(use_threads=False)).get_batch(0)
    return {
        tuple(json.loads(name)): column.values for name, column in zip(batch.schema.names, batch.columns, strict=True)
    }
