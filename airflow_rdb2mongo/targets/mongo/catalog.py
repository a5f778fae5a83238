"""Ask the same of many collections in one request."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pymongo.errors import OperationFailure

from airflow_rdb2mongo.targets.mongo.connection import Db

# A pipeline may have 1,000 stages.
_COLLECTIONS_A_REQUEST = 500
# MongoDB does not document this stage. It takes the same grants as listIndexes and listCollections.
_INDEX_NAMES: list[dict[str, Any]] = [{"$listCatalog": {}}, {"$project": {"found": "$md.indexes.spec.name"}}]
_COUNT: list[dict[str, Any]] = [{"$collStats": {"count": {}}}, {"$project": {"found": "$count"}}]


def index_names(db: Db, collections: Sequence[str]) -> dict[str, set[str]]:
    found = _of_each(db, collections, _INDEX_NAMES)
    return {name: set().union(*found[name]) or set(db[name].index_information()) for name in collections}


def estimates(db: Db, collections: Sequence[str]) -> dict[str, int]:
    found = _of_each(db, collections, _COUNT)
    return {name: sum(found[name]) if found[name] else db[name].estimated_document_count() for name in collections}


def _of_each(db: Db, collections: Sequence[str], stages: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    """One answer from each shard. A hosted server may forbid the stages, and a collection may have gone: then none."""
    found: dict[str, list[Any]] = defaultdict(list)

    def pipeline(name: str) -> list[dict[str, Any]]:
        return [*stages, {"$set": {"name": {"$literal": name}}}]

    for start in range(0, len(collections) if len(collections) > 1 else 0, _COLLECTIONS_A_REQUEST):
        first, *others = collections[start : start + _COLLECTIONS_A_REQUEST]
        unions = [{"$unionWith": {"coll": name, "pipeline": pipeline(name)}} for name in others]
        with suppress(OperationFailure):
            for answer in list(db[first].aggregate([*pipeline(first), *unions], batchSize=100_000)):
                if "found" in answer:
                    found[answer["name"]].append(answer["found"])
    return found
