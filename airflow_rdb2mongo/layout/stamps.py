"""The hashes by which the ledger tells whether a layout has changed."""

import hashlib

from airflow_rdb2mongo.columns.schema import Column, Table


def fingerprint(collection: object) -> str:
    return _digest(repr(collection))


def scope(path: str, table: Table, cut: tuple[Column, ...]) -> str:
    return _digest(repr((path, table.name, [(each.name, each.kind, each.collation, each.labels) for each in cut])))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
