"""From a chunk's rows to its documents. Every command and operator builds them here.

One chunk is built at a time, on the thread that started the work: building takes the most memory, and a user's
function need not be fit for threads.
"""

from dataclasses import replace
from functools import partial

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.engine.pool import on_calling_thread
from airflow_rdb2mongo.phases.clean import clean
from airflow_rdb2mongo.phases.extract import extract
from airflow_rdb2mongo.phases.extract.limits import fills_the_limit
from airflow_rdb2mongo.phases.nest import nest
from airflow_rdb2mongo.phases.nest.ledger_notes import with_ledger_notes
from airflow_rdb2mongo.phases.nest.screen import screen
from airflow_rdb2mongo.phases.validate import validate
from airflow_rdb2mongo.targets.base import Validator

# Under a `limit`, extracting tries the rules and functions on the first rows.
extract_rows = partial(extract, is_enough=on_calling_thread(fills_the_limit))


@on_calling_thread
def build(chunk: Chunk, validator: Validator | None = None) -> Chunk:
    return run_nest(run_clean(run_validate(chunk)), validator)


@on_calling_thread
def run_validate(chunk: Chunk) -> Chunk:
    return replace(chunk, validated=validate(chunk))


@on_calling_thread
def run_clean(chunk: Chunk) -> Chunk:
    return replace(chunk, after_clean=clean(chunk))


@on_calling_thread
def run_nest(chunk: Chunk, validator: Validator | None) -> Chunk:
    """Only a finished document shows that MongoDB would refuse it. `clean` then runs again, to set its rows aside.

    No document depends on another, so the rest need not be built again.
    """
    chunk = replace(chunk, after_nest=nest(chunk))
    if validator and not chunk.is_orphan_scan:
        chunk = replace(chunk, after_nest=screen(chunk, validator))
    if chunk.nested.refused:
        chunk = run_clean(chunk)
    return chunk if chunk.dry else replace(chunk, after_nest=with_ledger_notes(chunk))


def for_delivery(chunk: Chunk) -> Chunk:
    """Without the rows, which load and verify do not need."""
    return replace(chunk, extracted={}, validated={}, after_clean=replace(chunk.cleaned, outcomes={}, audited=[]))
