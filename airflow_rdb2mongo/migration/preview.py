"""The first documents of each collection, built and not written."""

from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.migration.pipeline import build
from airflow_rdb2mongo.migration.plan import rows_per_chunk
from airflow_rdb2mongo.phases.chunk import Span
from airflow_rdb2mongo.phases.differences import Built
from airflow_rdb2mongo.sources.mysql.source import MySqlSource


def first_documents(source: MySqlSource, collection: Collection, count: int) -> list[bytes]:
    root, documents = collection.root, list[bytes]()
    low, rows, most = None, count, rows_per_chunk(source, collection, collection.root)
    while len(documents) < count:
        high = source.next_bound(root, low, None, min(rows, most))
        built = Built.of(build(source, collection, Span(collection.name, root.path, 0, low, high)))
        documents += built.bson[: count - len(documents)].to_pylist()
        if high is None:
            break
        low, rows = high, rows * 8  # A filter or a rule has left too few.
    return documents
