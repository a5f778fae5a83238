"""One operator for each of the six phases that a batch of chunks goes through."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_rdb2mongo.operators.base import MigrationOperator

if TYPE_CHECKING:
    from airflow_rdb2mongo.operators.task_run import TaskRun

_LABEL = "{{ task.batch.label if task.batch is mapping else ti.map_index }}"


class PhaseOperator(MigrationOperator):
    """
    One phase, for each chunk of a batch. It returns the batch for the next phase, and can be retried alone.

    :param batch: One of the plan's batches, or the output of the phase before.
    """

    template_fields: Sequence[str] = ("batch",)
    phase: ClassVar[str]

    def __init__(self, *, batch: Any, map_index_template: str | None = _LABEL, **kwargs: Any) -> None:
        super().__init__(map_index_template=map_index_template, **kwargs)
        self.batch = batch

    def work(self, run: "TaskRun") -> Any:
        from airflow_rdb2mongo.jobs.run.batches import run_phase
        from airflow_rdb2mongo.operators import metrics

        if not self.batch["chunks"]:
            return self.batch
        with run.session(self.batch["options"], {item["collection"] for item in self.batch["chunks"]}) as session:
            first_try = run.context["ti"].try_number == 1
            batch = run_phase(self.phase, self.batch, session, run.staging, run.progress(self.log).say, first_try)
        for item in batch["chunks"]:
            metrics.count(run.mapping.target.name, item["collection"], f"{self.phase}.rows", item.get("rows", 0))
        return batch


class ExtractOperator(PhaseOperator):
    """
    Read each chunk's rows in one snapshot.

    :param max_active_tis_per_dagrun: The batches that are read at once, each on up to ``readers`` connections.
    """

    phase = "extract"

    def __init__(self, *, max_active_tis_per_dagrun: int | None = 1, **kwargs: Any) -> None:
        super().__init__(max_active_tis_per_dagrun=max_active_tis_per_dagrun, **kwargs)


class ValidateOperator(PhaseOperator):
    """Find the values that are not valid as they stand."""

    phase = "validate"


class CleanOperator(PhaseOperator):
    """Correct those values or set their rows aside, and account for every row."""

    phase = "clean"


class NestOperator(PhaseOperator):
    """Assemble the documents."""

    phase = "nest"


class LoadOperator(PhaseOperator):
    """Write the documents that are new or changed."""

    phase = "load"


class VerifyOperator(PhaseOperator):
    """Read the documents back, compare md5, and send again what is missing or different."""

    phase = "verify"
