"""Documents that pass the values of a unique index among themselves, and so block each other's writes.

They are written in an order in which each value is free when it is needed. In a ring, such as two that swap, one
document first gets a stand-in for its value, in the same request. None is deleted, and no index is dropped.
"""

import random
import secrets
import string
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, TypeAlias

import bson
import pyarrow as pa
from bson import Decimal128, Int64, ObjectId

from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.columns.fragments import BYTES
from airflow_rdb2mongo.targets.base import Blockers, Documents

# A write: an id, and the fields that get a stand-in; without any, the document as it should be.
Step: TypeAlias = tuple[bytes, set[str]]
STEPS_A_REQUEST = 1000
_RING_TRIES = 12


def plan(waiting: dict[bytes, Blockers]) -> list[list[Step]]:
    """The writes that can succeed, in order. Each list is one write, or a ring that must succeed as a whole."""
    steps, finished = list[Step](), _hopeless(waiting)
    for first in waiting:
        path = {} if first in finished else {first: iter(waiting[first])}
        while path:
            key = next(reversed(path))
            if (blocker := next(path[key], None)) is None:
                steps.append((key, set()))
                finished.add(path.popitem()[0])
            elif blocker in path:
                steps.append((blocker, waiting[key][blocker]))
            elif blocker not in finished:
                path[blocker] = iter(waiting[blocker])
    groups: list[list[Step]] = []
    parked: dict[bytes, set[str]] = {}
    for key, fields in steps:
        if not parked:
            groups.append([])
        if fields:
            parked[key] = parked.get(key, set()) | fields
        groups[-1].append((key, parked[key] if fields else set()))
        if not fields:
            parked.pop(key, None)
    return groups


def _hopeless(waiting: dict[bytes, Blockers]) -> set[bytes]:
    """Those that wait, in the end, for a document that is to keep its value."""
    waiting_for: dict[bytes, list[bytes]] = {}
    for key, blockers in waiting.items():
        for blocker in blockers:
            waiting_for.setdefault(blocker, []).append(key)
    found, pending = set[bytes](), [key for key in waiting_for if key not in waiting]
    while pending:
        for key in waiting_for.get(pending.pop(), ()):
            if key not in found:
                found.add(key)
                pending.append(key)
    return found


def carry_out(documents: Documents, groups: list[list[Step]], wanted: Callable[[bytes], bytes]) -> None:
    """A write that is refused after all is left out, and a ring that it belongs to is undone."""
    single: list[Step] = []
    for group in groups:
        if len(group) == 1:
            single += group
        else:
            _write_singly(documents, single, wanted)
            # A validator may refuse a stand-in, and another document may hold it.
            any(_write_ring(documents, group, wanted, _similar if tried else _unlikely) for tried in range(_RING_TRIES))
            single = []
    _write_singly(documents, single, wanted)


def _write_singly(documents: Documents, steps: list[Step], wanted: Callable[[bytes], bytes]) -> None:
    done = 0
    while some := [(key, wanted(key)) for key, _ in steps[done : done + STEPS_A_REQUEST]]:
        done += min(_write(documents, some) + 1, len(some))


def _write_ring(
    documents: Documents, steps: list[Step], wanted: Callable[[bytes], bytes], stand_in: Callable[[Any], Any]
) -> bool:
    """Whether another try would be of no use."""
    ids = pa.array({key for key, _ in steps}, BYTES)
    stored = {bson_bytes.id_of(document): document for document in documents.read(ids)}
    if len(stored) < len(ids):
        return True
    writes, undoing = [], []
    for key, fields in steps:
        undoing.append((key, stored[key]))
        stored[key] = _with_stand_ins(stored[key], fields, stand_in) if fields else wanted(key)
        writes.append((key, stored[key]))
    if 0 < (done := _write(documents, writes)) < len(writes):
        _write(documents, undoing[:done][::-1])
    return done == len(writes)


def _write(documents: Documents, writes: list[tuple[bytes, bytes]]) -> int:
    """How many were made before the first that was refused."""
    ids, bodies = (pa.array(column, BYTES) for column in zip(*writes, strict=True))
    return next((clash.row for clash in documents.replace(ids, bodies, in_order=True)), len(writes))


def _with_stand_ins(document: bytes, fields: set[str], stand_in: Callable[[Any], Any]) -> bytes:
    values = bson.decode(document, bson_bytes.ANY_DATE)
    for name in fields:
        if name.partition(".")[0] != "_id":
            values = _changed(values, name.split("."), stand_in)
    return bson.encode(values, codec_options=bson_bytes.ANY_DATE)


def _changed(value: Any, path: Sequence[str], stand_in: Callable[[Any], Any]) -> Any:
    if isinstance(value, list) and value:
        return [_changed(element, path, stand_in) for element in value]
    if path:
        inner = value if isinstance(value, dict) else {}
        return inner | {path[0]: _changed(inner.get(path[0]), path[1:], stand_in)}
    return stand_in(value)


def _unlikely(value: Any) -> Any:
    """One that no document holds, and of the value's own type where that is a usual one."""
    return _UNLIKELY.get(type(value), ObjectId)()


_UNLIKELY: dict[type, Callable[[], Any]] = {
    str: lambda: secrets.token_hex(6),
    int: lambda: 2**31 - 1 - secrets.randbelow(2**28),
    Int64: lambda: Int64(2**63 - 1 - secrets.randbelow(2**60)),
    bytes: lambda: secrets.token_bytes(16),
}


def _similar(value: Any) -> Any:
    """One that a validator's type, pattern, length or range is likely to let pass."""
    step = random.choice((-1, 1)) * random.randint(1, 10 ** random.randint(1, 4))
    if isinstance(value, str) and value:
        at = random.randrange(len(value))
        kinds = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
        alike = next((kind for kind in kinds if value[at] in kind), string.ascii_lowercase)
        return value[:at] + random.choice(alike) + value[at + 1 :]
    with suppress(ArithmeticError):
        if isinstance(value, datetime):
            return value + timedelta(milliseconds=step)
        if isinstance(value, Decimal128):
            return Decimal128(value.to_decimal() + step)
    if isinstance(value, float) or (type(value) in (int, Int64) and abs(value) < 2**62):
        return type(value)(value + step)
    return _unlikely(value)
