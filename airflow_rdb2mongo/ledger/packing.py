"""Lay a chunk's entries out so that they compress well, and so that the bulk of them is written only once.

The arrays under `DIGESTS` have the ids and each entry's latest digest. They are the same before a write, after it and
after its verification. The rest say what that digest is, and take a few bytes where all entries agree.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.fragments import cut, end_to_end, mask, offsets_of, raw_items, starts
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.ledger.entries import SHORT_DIGEST, Entries, shortened

DIGESTS = "digests"
# With its type byte, a number, a date or an ObjectId has at most so many bytes. Such ids tend to count up.
_COUNTING_WIDTH = 13


def to_arrays(entries: Entries) -> NamedArrays:
    if not len(entries):
        return {}
    is_stored, is_pending = entries.digest.is_valid(), entries.pending.is_valid()
    latest = np.where(mask(is_pending), raw_items(entries.pending, "<u8"), raw_items(entries.digest, "<u8"))
    arrays: NamedArrays = _id_arrays(entries.id) | {
        (DIGESTS, "latest"): pa.array(latest),
        ("entries", "earlier"): entries.digest.filter(pc.and_(is_stored, is_pending)),
        ("entries", "is_stored"): is_stored,
        ("entries", "is_pending"): is_pending,
        ("entries", "verified"): entries.verified,
        ("entries", "gone"): entries.gone,
    }
    for key, counts in entries.rows.items():
        narrowest = np.min_scalar_type(-int(counts.max(initial=0)) - 1)
        arrays["rows", key] = pa.array(counts.astype(narrowest))
    return arrays


def from_arrays(arrays: NamedArrays) -> Entries:
    if (DIGESTS, "latest") in arrays:
        ids, latest = _ids(arrays), arrays[DIGESTS, "latest"].view(SHORT_DIGEST)
        is_stored, is_pending = arrays["entries", "is_stored"], arrays["entries", "is_pending"]
        digest, pending = (pc.if_else(has, latest, pa.scalar(None, SHORT_DIGEST)) for has in (is_stored, is_pending))
        if len(earlier := arrays["entries", "earlier"]):
            digest = pc.replace_with_mask(digest, pc.and_(is_stored, is_pending), earlier)
    elif ("entries", "id") in arrays:  # Format 1 has a plain column for each field, and whole digests.
        ids = arrays["entries", "id"]
        digest, pending = (shortened(arrays["entries", name]) for name in ("digest", "pending"))
    else:
        return Entries.none()
    rows = {name[1]: counts.to_numpy() for name, counts in arrays.items() if name[0] == "rows"}
    return Entries(ids, digest, pending, arrays["entries", "verified"], arrays["entries", "gone"], rows)


def _id_arrays(ids: pa.Array) -> NamedArrays:
    """Ids of one width go as all first bytes, then all second bytes, and so on: what they share becomes a run."""
    widths, data = np.diff(offsets_of(ids)), np.frombuffer(end_to_end(ids), np.uint8)
    if (widths != widths[0]).any():
        narrowest = np.min_scalar_type(int(widths.max()))
        return {(DIGESTS, "id_widths"): pa.array(widths.astype(narrowest)), (DIGESTS, "id_bytes"): pa.array(data)}
    planes = np.ascontiguousarray(data.reshape(len(ids), -1).T)
    if len(planes) <= _COUNTING_WIDTH:
        return {(DIGESTS, "id_steps"): pa.array(np.diff(planes, prepend=np.uint8(0)).ravel())}
    return {(DIGESTS, "id_planes"): pa.array(planes.ravel())}


def _ids(arrays: NamedArrays) -> pa.Array:
    if (DIGESTS, "id_widths") in arrays:
        return cut(arrays[DIGESTS, "id_bytes"].to_numpy(), starts(arrays[DIGESTS, "id_widths"].to_numpy()))
    count = len(arrays[DIGESTS, "latest"])
    if (DIGESTS, "id_steps") in arrays:
        planes = np.cumsum(arrays[DIGESTS, "id_steps"].to_numpy().reshape(-1, count), axis=1, dtype=np.uint8)
    else:
        planes = arrays[DIGESTS, "id_planes"].to_numpy().reshape(-1, count)
    return cut(planes.T.ravel(), np.arange(count + 1, dtype=np.int64) * len(planes))
