"""Connect to the target, which is always MongoDB. Other code imports `targets.mongo` only to make its settings."""

from contextlib import AbstractContextManager
from typing import TypeAlias

from airflow_rdb2mongo.targets.base import Target
from airflow_rdb2mongo.targets.mongo import connection
from airflow_rdb2mongo.targets.mongo.connection import MongoSettings
from airflow_rdb2mongo.targets.mongo.target import open_mongo

TargetSettings: TypeAlias = MongoSettings


def connect_target(settings: TargetSettings, database: str) -> AbstractContextManager[Target]:
    return open_mongo(settings, database)


def best_effort() -> AbstractContextManager[None]:
    """For tidying up after a failure, which must not hide that failure or wait long on a dead server."""
    return connection.best_effort()
