"""What the source holds that MongoDB does not get."""

from collections.abc import Sequence

from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.report.model import Result
from airflow_rdb2mongo.report.readiness import LeftBehind
from airflow_rdb2mongo.sources.source import Source


def left_behind(
    source: Source, collections: Sequence[Collection], result: Result, mapped_elsewhere: set[str]
) -> list[LeftBehind]:
    return []
