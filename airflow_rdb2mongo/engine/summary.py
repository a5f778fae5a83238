"""Add the records of a pass's chunks up to its result."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from airflow_rdb2mongo.engine.row_account import add_up
from airflow_rdb2mongo.engine.row_sets import distinct
from airflow_rdb2mongo.phases.load.differences import PROBLEM
from airflow_rdb2mongo.results import MAX_LISTED, CollectionResult, Problem
from airflow_rdb2mongo.targets.mongo.ledger.collection import ChunkRecord, Head
from airflow_rdb2mongo.targets.mongo.store import Store


def current(head: Head, records: list[ChunkRecord]) -> list[ChunkRecord]:
    """Without the chunks of tables and keys that the mapping no longer has."""
    scopes = {use["scope"] for use in head.uses}
    return [record for record in records if record.scope in scopes]


def is_complete(head: Head, records: list[ChunkRecord], verifying: bool) -> bool:
    chunks = current(head, records)
    planned = len({record.scope for record in chunks}) == len(head.uses)
    return planned and all(record.is_done(head.pass_number, verifying) for record in chunks)


def summarise(
    store: Store,
    head: Head,
    records: list[ChunkRecord],
    migrated_elsewhere: Callable[[str, pa.Array], None] = lambda path, rows: None,
    with_shared: bool = True,
) -> CollectionResult:
    chunks = current(head, records)
    done = [record for record in chunks if record.is_done(head.pass_number, verifying=False)]
    problem_count = sum(record.problem_count for record in done)
    return CollectionResult(
        store.name,
        "failed" if problem_count else "done",
        documents=sum(record.documents for record in done),
        inserted=sum(record.inserted for record in done),
        updated=sum(record.updated for record in done),
        verified=not problem_count and is_complete(head, records, verifying=True),
        chunks=len(chunks),
        chunks_done=len(done),
        chunks_carried_over=head.carried_over,
        started_at=head.started_at.isoformat(timespec="seconds") if head.started_at else None,
        accounts=add_up(
            [use for use in head.uses if with_shared or not use["shared"]],
            (count for record in done for count in record.counts),
            distinct(store.ledger.bundle(record.number, "marks") for record in done),
            is_complete(head, records, verifying=False),
            migrated_elsewhere,
        ),
        problems=[PROBLEM.decode(problem) for record in done for problem in record.problems][:MAX_LISTED],
        problem_count=problem_count,
        repairs=[PROBLEM.decode(repair) for record in done for repair in record.repairs][:MAX_LISTED],
        repair_count=sum(record.repair_count for record in done),
    )


def with_problems(result: CollectionResult, listed: list[Problem], count: int | None = None) -> CollectionResult:
    if not listed:
        return result
    total = result.problem_count + (len(listed) if count is None else count)
    return replace(
        result, state="failed", verified=False, problems=(listed + result.problems)[:MAX_LISTED], problem_count=total
    )
