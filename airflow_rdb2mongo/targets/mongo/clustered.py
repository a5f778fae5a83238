"""Find documents by `_id` in a clustered collection, where `$in` reads everything from the least to the greatest."""

from typing import Any

import pyarrow as pa
from pymongo.collection import Collection

from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.targets.mongo.ids import around, listing

Pipeline = list[dict[str, Any]]

# Seeking one document costs about as much as passing over so many.
_SEEK_COST = 64


def are_scattered(collection: Collection[dict[str, Any]], ids: pa.Array) -> bool:
    """So many documents may lie between them that it is cheaper to seek each."""
    if len(ids) < 2 or around(ids) or collection.estimated_document_count() < _SEEK_COST * len(ids):
        return False
    listed = listing("$literal", ids)
    pipeline: Pipeline = [{"$documents": [{"least": {"$min": listed}, "greatest": {"$max": listed}}]}]
    [ends] = collection.database.with_options(bson_bytes.ANY_DATE).aggregate(pipeline)
    between, few = {"_id": {"$gte": ends["least"], "$lte": ends["greatest"]}}, 4 * len(ids)
    # A range between values of different types holds nothing, and so says nothing.
    return not 0 < collection.count_documents(between, limit=few) < few


def documents_with(collection: str, ids: pa.Array) -> Pipeline:
    """For the database's `aggregate`. They come in the order of the ids."""
    return [*_seeking(collection, ids), {"$replaceWith": "$found"}]


def positions_held(collection: str, ids: pa.Array) -> Pipeline:
    """Likewise: for each id that a document has, its position as `row`."""
    return [*_seeking(collection, ids), {"$project": {"row": 1}}]


def _seeking(collection: str, ids: pa.Array) -> Pipeline:
    """An `$or` is faster, but where the planner does not split it up, it tests every document against every id."""
    return [
        {"$documents": [{"key": listing("$literal", ids)}]},
        {"$unwind": {"path": "$key", "includeArrayIndex": "row"}},
        {"$lookup": {"from": collection, "localField": "key", "foreignField": "_id", "as": "found"}},
        {"$unwind": "$found"},
    ]
