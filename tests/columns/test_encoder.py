"""The column-wise encoder against `bson.encode`, and the rare paths against plain Python."""

import datetime as dt
import json
import random
import struct
import uuid
from decimal import Decimal
from itertools import accumulate
from zoneinfo import ZoneInfo

import bson
import numpy as np
import pyarrow as pa
import pytest
from bson import Binary, Decimal128, Int64, ObjectId

from airflow_rdb2mongo.columns import bson_bytes, dates, encoder, structured
from airflow_rdb2mongo.columns.decoding import decode, from_wire
from airflow_rdb2mongo.columns.fragments import join
from airflow_rdb2mongo.columns.schema import Column, Kind
from tests.oracle import values


def same(value):
    return value


def edgy(rng, low, high):
    return rng.choice([low, high, 0, rng.randint(low, high), rng.randint(max(low, -300), 300)])


def decimal(rng, scale):
    return Decimal(f"{rng.choice([edgy(rng, 1 - 10**34, 10**34 - 1), -(2**64), 2**64])}E-{scale}")


def text(rng):
    return "".join(rng.choices("a\0é中😀", k=rng.randint(0, 5)))


# Each Arrow type, how to make a value, and what `bson.encode` must be given for it.
TYPES = [
    (pa.int32(), lambda rng: edgy(rng, -(2**31), 2**31 - 1), same),
    (pa.int64(), lambda rng: edgy(rng, -(2**63), 2**63 - 1), Int64),
    (pa.uint64(), lambda rng: edgy(rng, 0, 2**64 - 1), lambda n: Int64(n) if n < 2**63 else Decimal128(str(n))),
    (pa.float64(), lambda rng: rng.choice([-0.0, 5e-324, rng.uniform(-1e300, 1e300)]), same),
    (pa.bool_(), lambda rng: rng.random() < 0.5, same),
    (pa.large_string(), text, same),
    (pa.large_binary(), lambda rng: rng.randbytes(rng.randint(0, 4)), same),
    (pa.decimal128(34, 4), lambda rng: decimal(rng, 4), Decimal128),
    (pa.decimal256(65, 30), lambda rng: decimal(rng, 30), Decimal128),
    (pa.date32(), lambda rng: dt.date.fromordinal(rng.randint(1, 3_652_059)), values.storable),
    (dates.INSTANT, lambda rng: dt.datetime(1970, 1, 1) + edgy(rng, -(10**16), 10**17) * dt.datetime.resolution, same),
    (pa.binary(16), lambda rng: rng.randbytes(16), lambda data: Binary.from_uuid(uuid.UUID(bytes=data))),
    (pa.binary(12), lambda rng: rng.randbytes(12), ObjectId),
    (
        pa.large_list(pa.large_string()),
        lambda rng: [rng.choice([None, text(rng)]) for _ in range(rng.randint(0, 12))],
        same,
    ),
]


@pytest.mark.parametrize("seed", range(150))
def test_documents_equal_bson_encode(seed):
    rng = random.Random(seed)
    lengths = [rng.choice([0, 1, 2, 11, 101]) for _ in range(rng.randint(0, 4))]
    count, fields = sum(lengths), {}
    rows = [{} for _ in range(count)]
    for name in (f"é{number}" for number in range(rng.randint(0, 6))):
        (kind, make, convert), share, omit = rng.choice(TYPES), rng.choice([0, 0.3, 1]), rng.random() < 0.3
        skipped = rng.randint(0, 9)  # A slice starts inside its buffers.
        made = [None if rng.random() < share else make(rng) for _ in range(skipped + count)]
        encoded = encoder.encode(pa.array(made, kind)[skipped:])
        fields[name] = encoded.without_nulls() if omit else encoded
        for row, value in zip(rows, made[skipped:], strict=True):
            row |= {name: convert(value)} if value is not None else {} if omit else {name: None}
    offsets = [0, *accumulate(lengths)]
    order = [rng.randrange(len(lengths)) for _ in lengths]
    arrays = encoder.arrays(encoder.document_of(fields, count), np.array(offsets)).take(np.array(order, int))
    built = join(encoder.document_of({"rows": arrays}, len(order)).payload, len(order))
    assert built.to_pylist() == [bson.encode({"rows": rows[offsets[group] : offsets[group + 1]]}) for group in order]


def test_floats_are_their_shortest_decimal():
    rng = random.Random(1)
    stored = [struct.unpack("f", struct.pack("I", rng.randrange(0x7F800000)))[0] for _ in range(3000)]
    decoded = decode(Column("f", Kind.FLOAT, "float"), pa.array(stored), dt.UTC)
    assert decoded.cells.values.to_pylist() == [values.shortest(number) for number in stored]


@pytest.mark.parametrize(
    "name", ["America/Sao_Paulo", "Australia/Lord_Howe", "Europe/Dublin", "Pacific/Apia", "America/Nuuk"]
)
def test_zones_agree_with_zoneinfo(name):
    zone = ZoneInfo(name)
    clocks = [
        dt.datetime(year, 1, 1) + dt.timedelta(minutes=50 * step)
        for year in (1900, 2011, 2050)
        for step in range(10_600)
    ]
    instants = dates.localise(pa.array(clocks, dates.CLOCK), zone)
    expected = [values.moment(str(clock), zone) for clock in clocks]
    assert instants.to_pylist() == [None if isinstance(e, values.Verbatim) else e.astimezone(dt.UTC) for e in expected]
    assert dates.to_clock(instants, zone).to_pylist() == [
        None if isinstance(e, values.Verbatim) else e.replace(tzinfo=None) for e in expected
    ]


@pytest.mark.parametrize(
    "text", ['{"a": 1, "a": 2}', "NaN", '"\\ud800"', "1" * 35, "[" * 101 + "]" * 101, "{", "1e9999"]
)
def test_json_that_bson_cannot_hold_is_refused(text):
    assert structured.from_json(text) is None


class Members(list):
    """A JSON object as its pairs, which may repeat a key."""


def any_json(rng, depth=0):
    kind = rng.randrange(6 if depth < 3 else 4)
    if kind == 4:
        return [any_json(rng, depth + 1) for _ in range(rng.randint(0, 3))]
    if kind == 5:
        keys = rng.choices(["a", ":", "\\u003a", "\\", "$date", "é", ""], k=rng.randint(0, 3))
        return Members((key, any_json(rng, depth + 1)) for key in keys)
    numbers = [0, 2**31, -(2**63), 2**63 - 1, 2**63, 2**64, -(2**63) - 1, 10**33 + 1, 0.1, 1e300, -0.0, 5e-324]
    return rng.choice([[None, True], numbers, numbers, ["", "a:b", "\\:", '":', "\\u003a", "😀\0"]][kind])


def spelt(rng, value):
    if isinstance(value, Members):
        return "{" + ",".join(f"{spelt(rng, key)} : {spelt(rng, each)}" for key, each in value) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(spelt(rng, each) for each in value) + "]"
    return json.dumps(value, ensure_ascii=rng.random() < 0.5).replace(":", rng.choice([":", "\\u003a", "\\u003A"]))


def stored(value):
    if isinstance(value, Members):
        if len(dict(value)) < len(value):
            raise KeyError
        return {key: stored(each) for key, each in value}
    if isinstance(value, list):
        return list(map(stored, value))
    return Decimal128(str(value)) if isinstance(value, int) and not -(2**63) <= value < 2**63 else value


def test_json_is_stored_exactly_or_not_at_all():
    rng, refused = random.Random(1), 0
    for _ in range(5000):
        value = any_json(rng)
        try:
            encoded = bson.encode({"": stored(value)})
            expected = encoded[4:5] + encoded[6:-1]
        except KeyError:
            expected, refused = None, refused + 1
        assert structured.from_json(text := spelt(rng, value)) == expected, text
    assert refused > 100


def test_a_json_number_is_never_rounded():
    assert (
        bson_bytes.show(structured.from_json("[0.10, 0.12345678901234567890]"))
        == '[0.1, {"$numberDecimal": "0.12345678901234567890"}]'
    )


def test_a_surrogate_in_utf8_text_stays_bytes():
    column = Column("s", Kind.TEXT, "varchar", charset="utf8mb4")
    sent = pa.array([b"a", b"\xed\xa0\x80", None], pa.large_binary())
    cells = decode(column, from_wire(column, sent), dt.UTC).cells
    built = join(encoder.document_of({"s": cells.encode()}, 3).payload, 3)
    assert built.to_pylist() == [bson.encode({"s": value}) for value in ("a", b"\xed\xa0\x80", None)]
