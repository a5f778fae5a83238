"""The dual-write check: does the application write every new key to its shadow collection too?"""

import time
from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.columns.fragments import BYTES
from airflow_rdb2mongo.engine.progress import Progress
from airflow_rdb2mongo.engine.retries import Attempts
from airflow_rdb2mongo.engine.session import Session
from airflow_rdb2mongo.errors import RefusedError, UsageError, did_you_mean
from airflow_rdb2mongo.jobs.sync.command import live_turn
from airflow_rdb2mongo.jobs.sync.syncer import SyncTotals
from airflow_rdb2mongo.mapping.part_names import stored_in
from airflow_rdb2mongo.report.readiness import DualWrite
from airflow_rdb2mongo.targets.base import Documents

# The application's two writes are not made at the same instant.
_GRACE_SECONDS = 2
_MAX_KEYS = 10_000


def check_dual_write(session: Session, named: str, seconds: float, progress: Progress) -> DualWrite:
    shadow_name, name = _names(named, list(dict.fromkeys(map(stored_in, session.names))))
    parts = [each for each in session.collections if stored_in(each.name) == name]
    shadow = session.target.store(shadow_name).documents
    if shadow.uuid() is None:
        others = session.target.collection_names()
        raise UsageError(f'The target has no collection "{shadow_name}".{did_you_mean(shadow_name, others)}')
    arrivals: list[pa.Array] = []
    session = replace(session, inserted={each.name: arrivals for each in parts})
    with live_turn(session, Attempts(progress, "cutover --shadow"), progress, SyncTotals()) as live:
        live.up_to_now()
        stores = list(map(live.session.store, parts))
        if not all((state := store.ledger.state()) and state.result for store in stores):
            raise RefusedError(f'The load of "{name}" is not complete, so its keys say nothing yet.')
        synced = stores[0].documents
        arrivals.clear()
        before = synced.estimate(), shadow.estimate()
        progress.say(f'Watching "{name}" and "{shadow_name}" for {seconds:g} s.')
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 1))
            live.catch_up()
        live.up_to_now()
        after = synced.estimate(), shadow.estimate()
        new = pa.concat_arrays([pa.array([], BYTES), *arrivals]).unique()
        missing, extra = _absent([new], shadow), _absent(shadow.ids(), synced)
        if len(missing) or len(extra):
            time.sleep(_GRACE_SECONDS)
            live.up_to_now()
            missing, extra = _only_in(missing, synced, shadow), _only_in(extra, shadow, synced)
    return DualWrite(
        name,
        shadow_name,
        seconds,
        len(new),
        after[0] - before[0],
        after[1] - before[1],
        len(missing),
        len(extra),
        sorted(map(bson_bytes.show, missing[:_MAX_KEYS].to_pylist())),
        sorted(map(bson_bytes.show, extra[:_MAX_KEYS].to_pylist())),
    )


def _names(named: str, collections: list[str]) -> tuple[str, str]:
    shadow, _, name = (part.strip() for part in named.partition("="))
    alike = (
        [name] if name else collections if len(collections) == 1 else [each for each in collections if each in shadow]
    )
    if len(alike) != 1 or alike[0] not in collections:
        raise UsageError(
            f"Say which collection it shadows: --shadow {shadow}=NAME, with one of {', '.join(collections)}."
        )
    if shadow in collections or not shadow or "$" in shadow:
        raise UsageError(f'"{shadow}" cannot be the shadow: that is a collection which only the application writes to.')
    return shadow, alike[0]


def _absent(ids: Iterable[pa.Array], documents: Documents) -> pa.Array:
    return pa.concat_arrays([pa.array([], BYTES), *(some.filter(~documents.holds(some)) for some in ids)])


def _only_in(ids: pa.Array, one: Documents, other: Documents) -> pa.Array:
    return ids.filter(one.holds(ids) & ~other.holds(ids))
