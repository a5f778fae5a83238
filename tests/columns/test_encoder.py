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
from hypothesis import given, note, seed
from hypothesis import strategies as st

from airflow_rdb2mongo.columns import bson_bytes, dates, encoder, structured
from airflow_rdb2mongo.columns.decoding import decode, from_wire
from airflow_rdb2mongo.columns.fragments import join
from airflow_rdb2mongo.columns.schema import Column, Kind
from tests.oracle import values
from tests.properties import choices, examples


def same(value):
    return value


def integers(low, high):
    return st.sampled_from([0, low, high]) | st.integers(low, high)


def decimals(scale):
    digits = integers(1 - 10**34, 10**34 - 1) | st.sampled_from([-(2**64), 2**64])
    return digits.map(lambda number: Decimal(f"{number}E-{scale}"))


def blobs(length):
    return st.binary(min_size=length, max_size=length)


TEXT = st.text("a\0é中😀", max_size=5)
INSTANTS = integers(-(10**16), 10**17).map(lambda count: dt.datetime(1970, 1, 1) + count * dt.datetime.resolution)
# Each Arrow type, its values, and what `bson.encode` must be given for one.
TYPES = [
    (pa.int32(), integers(-(2**31), 2**31 - 1), same),
    (pa.int64(), integers(-(2**63), 2**63 - 1), Int64),
    (pa.uint64(), integers(0, 2**64 - 1), lambda n: Int64(n) if n < 2**63 else Decimal128(str(n))),
    (pa.float64(), st.sampled_from([-0.0, 5e-324]) | st.floats(allow_nan=False), same),
    (pa.bool_(), st.booleans(), same),
    (pa.large_string(), TEXT, same),
    (pa.large_binary(), st.binary(max_size=4), same),
    (pa.decimal128(34, 4), decimals(4), Decimal128),
    (pa.decimal256(65, 30), decimals(30), Decimal128),
    (pa.date32(), st.dates(), values.storable),
    (dates.INSTANT, INSTANTS, same),
    (pa.binary(16), blobs(16), lambda data: Binary.from_uuid(uuid.UUID(bytes=data))),
    (pa.binary(12), blobs(12), ObjectId),
    (pa.large_list(pa.large_string()), st.lists(st.none() | TEXT, max_size=12), same),
]


@examples(300)
@given(lengths=st.lists(st.sampled_from([0, 1, 2, 11, 101]), max_size=4), data=st.data())
def test_documents_equal_bson_encode(lengths, data):
    count, fields = sum(lengths), {}
    rows = [{} for _ in range(count)]
    for name in (f"é{number}" for number in range(data.draw(st.integers(0, 6), label="fields"))):
        kind, cells, convert = data.draw(st.sampled_from(TYPES), label="type")
        # Hundreds of cells are too many to draw one by one, so a few values are dealt out to them.
        pool = data.draw(st.lists(cells, max_size=12), label="values")
        pool += [None] * data.draw(st.integers(0 if pool else 1, 3), label="nulls")
        skipped = data.draw(st.integers(0, 9), label="skipped")  # A slice starts inside its buffers.
        omit = data.draw(st.booleans(), label="omit nulls")
        made = random.Random(len(fields)).choices(pool, k=skipped + count)
        encoded = encoder.encode(pa.array(made, kind)[skipped:])
        fields[name] = encoded.without_nulls() if omit else encoded
        for row, value in zip(rows, made[skipped:], strict=True):
            row |= {name: convert(value)} if value is not None else {} if omit else {name: None}
    offsets = [0, *accumulate(lengths)]
    order = [data.draw(st.integers(0, len(lengths) - 1), label="array") for _ in lengths]
    arrays = encoder.arrays(encoder.document_of(fields, count), np.array(offsets)).take(np.array(order, int))
    built = join(encoder.document_of({"rows": arrays}, len(order)).payload, len(order))
    assert built.to_pylist() == [bson.encode({"rows": rows[offsets[group] : offsets[group + 1]]}) for group in order]


@examples(100)
@given(st.lists(blobs(4), min_size=30, max_size=30))
def test_floats_are_their_shortest_decimal(patterns):
    finite = [int.from_bytes(pattern) % 0x7F800000 for pattern in patterns]
    stored = [struct.unpack("f", struct.pack("I", bits))[0] for bits in finite]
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


def test_json_is_stored_exactly_or_not_at_all(batch):
    refused = []

    @seed(batch)
    @examples(500)
    @given(choices())
    def check(rng):
        for _ in range(10):
            value = any_json(rng)
            note(text := spelt(rng, value))
            try:
                encoded = bson.encode({"": stored(value)})
                expected = encoded[4:5] + encoded[6:-1]
            except KeyError:
                expected = None
                refused.append(text)
            assert structured.from_json(text) == expected

    check()
    assert len(refused) > 100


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
