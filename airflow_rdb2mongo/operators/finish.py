"""The tasks after the batches. Both run however the batches ended, and both fail if any batch did."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowSkipException

from airflow_rdb2mongo.errors import Rdb2MongoError, RefusedError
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
        return result.to_json() | {"until": self.planned[0]["options"]["until"]}

    def _finish(self, run: "TaskRun") -> "Result":
        from airflow_rdb2mongo.migration.finish import finish
        from airflow_rdb2mongo.migration.pauses import end_paused, untouched
        from airflow_rdb2mongo.target.lease import release

        try:
            if not self.planned:
                raise RefusedError("The plan task failed. Its log says why.")
            if self.planned[0].get("idle"):
                with run.reading(self.planned[0]["options"]) as session:
                    return untouched(session)
            with run.session(self.planned[0]["options"]) as session:
                # A batch that failed has left no XCom.
                if failed := len(self.planned) - len(self.verified or ()):
                    raise RefusedError(f"{failed} of {len(self.planned)} batches failed. Their logs say why.")
                return end_paused(session) if any(batch["work_left"] for batch in self.verified) else finish(session)
        finally:
            try:
                run.staging.clear()
            except Rdb2MongoError as error:  # It must neither hide the outcome nor keep the lease.
                self.log.warning("%s The next run removes what is left there.", error)
            with run.target() as db:
                release(db, run.holder)


class ReportOperator(MigrationOperator):
    """
    Log the closing table. As the last task it decides the run's state; with work left it skips what follows it.

    :param result: The finish task's output.
    :param go_on: With work and time left, trigger another run of this DAG. Not under ``airflow dags test``.
    """

    template_fields: Sequence[str] = ("result",)

    def __init__(self, *, result: Any, go_on: bool = False, trigger_rule: Any = "all_done", **kwargs: Any) -> None:
        super().__init__(trigger_rule=trigger_rule, **kwargs)
        self.result = result
        self.go_on = go_on

    def work(self, run: "TaskRun") -> Any:
        from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator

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
        if not result.paused:
            return result.headline
        until, this_run = self.result["until"], run.context["dag_run"]
        if self.go_on and not run.holder.one_process and (until is None or time.time() < until):
            conf = {**(this_run.conf or {}), "keep_to_window": until is not None}
            next_run = TriggerDagRunOperator(
                task_id="go_on", trigger_dag_id=this_run.dag_id, conf=conf, logical_date=None
            )
            next_run.execute(run.context)
        raise AirflowSkipException(result.headline)
