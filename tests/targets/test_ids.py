"""What lets a whole batch be compared at once: MongoDB's order of ids, and a digest of each value."""

import hashlib

import bson
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.targets.mongo.ids import id_order
from tests.properties import choices, examples

KINDS = {
    "hashes": lambda rng: rng.randbytes(16).hex(),
    "one prefix": lambda rng: f"customer {rng.random()}",
    "short text": lambda rng: "".join(rng.choices("aZé漢\0", k=rng.randrange(9))),
    "ObjectIds": lambda rng: bson.ObjectId(rng.randbytes(12)),
    "bytes": lambda rng: rng.randbytes(rng.randrange(20)),
    "long bytes": lambda rng: rng.randbytes(16),
    "integers": lambda rng: rng.randrange(-(2**31), 2**31),
}


@pytest.mark.parametrize("kind", KINDS)
@examples(3)
@given(rng=choices())
def test_ids_sort_as_the_server_sorts_them(world, kind, rng):
    values = list(dict.fromkeys(KINDS[kind](rng) for _ in range(100)))
    world.db.t.delete_many({})
    world.db.t.insert_many({"_id": value} for value in values)
    encoded = (bson.encode({"": value}) for value in values)
    ids = pa.array([b"before", *(each[4:5] + each[6:-1] for each in encoded)], pa.large_binary())[1:]
    assert [values[row] for row in id_order(ids)] == [each["_id"] for each in world.db.t.find().sort("_id")]


@pytest.mark.parametrize("longest", [1, 100, 10_000])
@examples(20)
@given(seeds=st.lists(st.binary(max_size=20), min_size=6, max_size=50))
def test_each_value_of_a_slice_has_its_own_digest(longest, seeds):
    values = [(seed * longest)[: len(seed) * longest // 20] for seed in seeds]
    found = bson_bytes.digests(pa.array(values, pa.large_binary())[3:-2], bson_bytes.md5)
    assert found.to_pylist() == [hashlib.md5(value).digest() for value in values[3:-2]]
