"""Find rows again by the `_id` of their documents."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from airflow_rdb2mongo.columns.pieces import BYTES
from airflow_rdb2mongo.columns.schema import Column, Kind
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.migration.pipeline import transform
from airflow_rdb2mongo.phases.chunk import Span
from airflow_rdb2mongo.phases.differences import Built
from airflow_rdb2mongo.phases.extract import extract
from airflow_rdb2mongo.sources.source import Source, SqlError
from airflow_rdb2mongo.target import raw

_IDS_A_QUERY = 500


def still_built(source: Source, collection: Collection, ids: pa.Array) -> pa.Array:
    """Those of the ids that the source gives now, where a row can move between chunks and be found by an index."""
    root, rule, found = collection.root, collection.root.id, [pa.array([], BYTES)]
    if rule and not rule.hashed and not set(root.cut_on) <= set(rule.columns) and root.table.is_indexed(rule.columns):
        for start in range(0, len(ids), _IDS_A_QUERY):
            keys = []
            for value in map(raw.decode, ids[start : start + _IDS_A_QUERY].to_pylist()):
                parts = list(value.values()) if isinstance(value, dict) else [value]
                if len(parts) == len(rule.columns):  # Otherwise it is from an earlier id="...".
                    keys.append([_stored(*pair, collection) for pair in zip(rule.columns, parts, strict=True)])
            if keys:
                whole, only = Span(collection.name, root.path, 0, None, None), source.sql.any_key(root, keys)
                with suppress(SqlError):  # PostgreSQL refuses a value of the type that an earlier id="..." had.
                    found.append(Built.of(transform(extract(source, collection, whole, only=only))).ids)
    return pa.concat_arrays(found)


def _stored(column: Column, value: Any, collection: Collection) -> int | str | bytes | None:
    if isinstance(value, datetime):
        zone = collection.zone if column.kind is Kind.DATETIME else UTC
        return str(value.replace(tzinfo=UTC).astimezone(zone).replace(tzinfo=None))
    return value if value is None or isinstance(value, int | bytes) else str(value)
