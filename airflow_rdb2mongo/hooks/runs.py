"""Free the lease of a DAG run that was marked failed, timed out or deleted, and so never reached `finish`."""

from collections.abc import Callable, Sequence
from typing import Any

from airflow.sdk import conf

from airflow_rdb2mongo.hooks.internals import stored_run_state
from airflow_rdb2mongo.ledger.lease import DagRun
from airflow_rdb2mongo.targets.base import Target

ENDED = ("success", "failed")
# Gives the state of a DAG run, or None if Airflow has no such run.
StateOf = Callable[[DagRun], str | None]


def this_airflow() -> str:
    return str(conf.get("api", "base_url", fallback="") or "")


def end_leases_of_ended_runs(target: Target, collections: Sequence[str], state_of: StateOf) -> None:
    for token, run, is_idle in target.ledger.leases.of_dag_runs(collections):
        state = state_of(run)
        # A run that this Airflow does not know was deleted, or else it is another Airflow's.
        if state in ENDED or (state is None and is_idle and run.airflow == this_airflow()):
            target.ledger.leases.end(token)


def state_in_a_task(ti: Any, run: DagRun) -> str | None:
    # Asking for the state of a run that does not exist is an error.
    if not ti.get_dr_count(run.dag_id, run_ids=[run.run_id]):
        return None
    return _state_name(ti.get_dagrun_state(run.dag_id, run.run_id))


def state_outside_a_task(run: DagRun) -> str | None:
    return _state_name(stored_run_state(run.dag_id, run.run_id))


def _state_name(state: Any) -> str | None:
    """Airflow gives an enum or its text."""
    return None if state is None else str(getattr(state, "value", state))
