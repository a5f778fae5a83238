"""The last cutover's outcome. A mapping's first collection keeps it, and it needs no lease: a no-go may have none."""

from typing import Any

from airflow_rdb2mongo.targets.mongo.connection import Db
from airflow_rdb2mongo.ledger.format import HEADS, head_id, upgrade


def read_cutover(db: Db, collections: list[str]) -> dict[str, Any] | None:
    found = db[HEADS].find_one({"_id": head_id(min(collections))}, ["cutover", "format", "head.state", "sync"]) or {}
    return (found | upgrade(found)).get("cutover")


def save_cutover(db: Db, collections: list[str], outcome: dict[str, Any] | None) -> None:
    db[HEADS].update_one({"_id": head_id(min(collections))}, {"$set": {"cutover": outcome}}, upsert=True)
