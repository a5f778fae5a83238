"""The task before the batches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_rdb2mongo.operators.base import MigrationOperator

if TYPE_CHECKING:
    from airflow_rdb2mongo.operators.task_run import TaskRun


class PlanOperator(MigrationOperator):
    """
    Check the mapping, take the lease, and cut the work that is left into batches. It returns the batches.

    :param options: Any of ``verify``, ``repair``, ``allow_deletes``, ``new_source``, ``chunk_rows`` and
        ``dry_run``, as in the DAG's trigger form. They hold for the whole run.
    :param chunks_per_batch: How many chunks each task takes, unless that would make more than 1,024 batches.
    """

    template_fields: Sequence[str] = ("options", "chunks_per_batch")

    def __init__(self, *, options: dict[str, Any] | None = None, chunks_per_batch: Any = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.options = options or {}
        self.chunks_per_batch = chunks_per_batch

    def work(self, run: "TaskRun") -> Any:
        from airflow_rdb2mongo.migration.batches import plan_batches
        from airflow_rdb2mongo.migration.check import warnings

        if self.options.get("dry_run"):  # It stages nothing and takes no lease, so finish does it all.
            return [{"options": self.options, "chunks": []}]
        with run.session(self.options) as session:
            for warning in warnings(run.mapping, session.collections):
                self.log.warning("%s", warning)
            return plan_batches(session, int(self.chunks_per_batch))
