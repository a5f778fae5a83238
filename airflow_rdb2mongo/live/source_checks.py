"""The lines of a cutover's checklist that are about the source's server."""

from collections.abc import Sequence

from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.report.readiness import Check
from airflow_rdb2mongo.sources.source import Source


def replica_check(source: Source) -> Check:
    return Check("the source is a primary, or a replica that is up to date", [], "TODO")


def transactions_check(source: Source, collections: Sequence[Collection]) -> Check:
    return Check("no transaction that has written is open", [], "TODO")


def log_doubts(source: Source, collections: Sequence[Collection]) -> list[str]:
    return []
