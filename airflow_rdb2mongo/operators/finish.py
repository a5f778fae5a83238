"""The tasks after the batches. Both run however the batches ended, and both fail if any batch did."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.operators.base import MigrationOperator

if TYPE_CHECKING:
    from airflow_rdb2mongo.operators.task_run import TaskRun
    from airflow_rdb2mongo.report.model import Result


class FinishOperator(MigrationOperator):
    """
    Delete the documents whose rows are gone, build the indexes, and release the lease. It returns the result.

    :param planned: The plan's output.
    :param verified: The output of the mapped verify task.
    """

    template_fields: Sequence[str] = ("planned", "verified")

    def __init__(self, *, planned: Any, verified: Any, trigger_rule: Any = "all_done", **kwargs: Any) -> None:
        super().__init__(trigger_rule=trigger_rule, **kwargs)
        self.planned = planned
        self.verified = verified

    def work(self, run: "TaskRun") -> Any:
        is_dry = self.planned and self.planned[0]["options"].get("dry_run")
        result = run.dry_run(self.planned[0]["options"]) if is_dry else self._finish(run)
        if result.failed:
            run.context["ti"].xcom_push("return_value", result.to_json())
            raise RefusedError(f"{result.headline}. The report task's log says why.")
        return result.to_json()

    def _finish(self, run: "TaskRun") -> "Result":
        from airflow_rdb2mongo.migration.finish import finish
        from airflow_rdb2mongo.target.lease import release

        try:
            if not self.planned:
                raise RefusedError("The plan task failed. Its log says why.")
            with run.session(self.planned[0]["options"]) as session:
                # A batch that failed has left no XCom.
                if failed := len(self.planned) - len(self.verified or ()):
                    raise RefusedError(f"{failed} of {len(self.planned)} batches failed. Their logs say why.")
                return finish(session)
        finally:
            run.staging.clear()
            with run.target() as db:
                release(db, run.holder)


class ReportOperator(MigrationOperator):
    """
    Log the closing table. As the last task it decides the run's state.

    :param result: The finish task's output.
    """

    template_fields: Sequence[str] = ("result",)

    def __init__(self, *, result: Any, trigger_rule: Any = "all_done", **kwargs: Any) -> None:
        super().__init__(trigger_rule=trigger_rule, **kwargs)
        self.result = result

    def work(self, run: "TaskRun") -> Any:
        from airflow_rdb2mongo.migration.status import status
        from airflow_rdb2mongo.report.model import Result
        from airflow_rdb2mongo.report.text import render

        if not self.result:
            with run.target() as db:
                self.log.info("The ledger holds:\n%s", render(status(run.mapping, db)))
            raise RefusedError("The run did not finish. The log of the first task that failed says why.")
        result = Result.from_json(self.result)
        self.log.info("\n%s", render(result))
        if result.failed:
            raise RefusedError(result.headline)
        return result.headline
