"""Named Arrow arrays of any lengths, as one Arrow IPC file."""

import json
from collections.abc import Mapping
from typing import TypeAlias

import pyarrow as pa

Bundle: TypeAlias = dict[tuple[str, ...], pa.Array]


def pack(bundle: Mapping[tuple[str, ...], pa.Array]) -> pa.Buffer:
    """One row, with a list column for each array."""
    lists = [pa.LargeListArray.from_arrays(pa.array([0, len(array)], pa.int64()), array) for array in bundle.values()]
    batch = pa.RecordBatch.from_arrays(lists, names=[json.dumps(name) for name in bundle])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def unpack(data: bytes) -> Bundle:
    batch = pa.ipc.open_file(data, options=pa.ipc.IpcReadOptions(use_threads=False)).get_batch(0)
    return {
        tuple(json.loads(name)): column.values for name, column in zip(batch.schema.names, batch.columns, strict=True)
    }
