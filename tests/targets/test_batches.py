"""Documents are written and read back in the order of their ids, and what is said of them is in the caller's."""

from contextlib import nullcontext

import bson
import pyarrow as pa
import pytest

from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.columns.fragments import BYTES
from airflow_rdb2mongo.targets.mongo.read_back import CheckedDocuments


@pytest.mark.parametrize("limit", [("BATCH_COUNT", 3), ("_BATCH_BYTES", 100)])
@pytest.mark.parametrize("keys", ["hcfajdgbie", [7, 2, 5, 0, 9, 3, 6, 1, 8, 4], range(10)])
def test_clashes_and_differences_name_the_right_rows(world, monkeypatch, keys, limit):
    monkeypatch.setattr(f"airflow_rdb2mongo.targets.mongo.documents.{limit[0]}", limit[1])
    encoded = [bson.encode({"_id": key, "v": "x" * 4 * row}) for row, key in enumerate(keys)]
    ids, built = pa.array(map(bson_bytes.id_of, encoded), BYTES), pa.array(encoded, BYTES)
    documents = CheckedDocuments(world.db, "t", nullcontext)
    world.db.t.insert_many([{"_id": keys[0]}, {"_id": keys[6]}])

    assert [clash.row for clash in documents.insert(ids, built)] == [0, 6]
    stored = [each["_id"] for each in world.db.t.find({"v": {"$exists": True}}).sort("$natural")]
    assert stored == sorted(set(keys) - {keys[0], keys[6]})
    world.db.t.delete_one({"_id": keys[4]})
    assert documents.differing(ids, built).nonzero()[0].tolist() == [0, 4, 6]
    documents.replace(ids, built, upsert=True)
    assert not documents.differing(ids, built).any()
