"""The identities of an aggregate's groups. Each holds its size, so that rows are counted once across chunks."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.chunks.identity import identities
from airflow_rdb2mongo.columns.bson_bytes import DIGEST
from airflow_rdb2mongo.columns.fragments import Numbers, raw_items

# The upper 40 bits of an identity's second half.
_SHIFT = np.uint64(24)


def with_sizes(names: Sequence[pa.Array], sizes: Numbers, wanted: bool) -> pa.Array:
    """A group's rows that its `where` keeps out have an identity of their own. An empty group has none."""
    halves = raw_items(identities(names, numbered=False), "V16").view("<u8").reshape(-1, 2).copy()
    halves[:, 0] ^= np.uint64(wanted)
    halves[:, 1] = halves[:, 1] % (np.uint64(1) << _SHIFT) | sizes.astype("<u8") << _SHIFT
    halves = halves[sizes > 0]
    return pa.Array.from_buffers(DIGEST, len(halves), [None, pa.py_buffer(halves.tobytes())])


def rows_in(ids: pa.Array) -> int:
    return int((raw_items(ids, "V16").view("<u8")[1::2] >> _SHIFT).sum())
