"""The last task. It runs however the others ended, and decides the run's state."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowSkipException

from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.operators.assets import collection_asset
from airflow_rdb2mongo.operators.base import MigrationOperator

if TYPE_CHECKING:
    from airflow_rdb2mongo.operators.task_run import TaskRun
    from airflow_rdb2mongo.report.model import Result
    from airflow_rdb2mongo.report.overview import Overview


class ReportOperator(MigrationOperator):
    """
    Log the closing table and save the HTML report. With work left it skips what follows it.

    Of the collections' assets among its ``outlets``, it updates those that the run left complete and verified.

    :param result: The finish task's output.
    :param go_on: With work and time left, trigger another run of this DAG. Not under ``airflow dags test``.
    """

    template_fields: Sequence[str] = ("result",)

    def __init__(self, *, result: Any, go_on: bool = False, trigger_rule: Any = "all_done", **kwargs: Any) -> None:
        super().__init__(trigger_rule=trigger_rule, **kwargs)
        self.result = result
        self.go_on = go_on

    def work(self, run: "TaskRun") -> Any:
        from airflow_rdb2mongo.mapping.outline import Outline
        from airflow_rdb2mongo.migration.overview import overview
        from airflow_rdb2mongo.migration.status import status
        from airflow_rdb2mongo.operators import metrics
        from airflow_rdb2mongo.report.model import Result
        from airflow_rdb2mongo.report.text import render

        result = Result.from_json(self.result) if self.result else None
        with run.target() as db:
            held = status(run.mapping, db)
            self.log.info("%s\n%s", "" if result else "The ledger holds:", render(result or held))
            self._save(overview(Outline.of(run.mapping), db, result if result and result.kind != held.kind else held))
        metrics.publish(run.mapping.target.name, held)
        if result is None:
            raise RefusedError("The run did not finish. The log of the first task that failed says why.")
        if result.failed:
            raise RefusedError(result.headline)
        if result.paused:
            self._go_on(run)
            raise AirflowSkipException(result.headline)
        self._keep_verified_outlets(run, result, held)
        return result.headline

    def _save(self, overview: "Overview") -> None:
        from airflow_rdb2mongo.operators.storage import save_report
        from airflow_rdb2mongo.report.html import render_page

        kind = f".{overview.result.kind.replace(' ', '-')}".removesuffix(".migration")
        page, name = render_page([overview]), f"{self.dag_id}.{self.task_id}".removesuffix(".report") + f"{kind}.html"
        try:
            self.log.info("The report is in %s", save_report(name, page))
        except Exception as error:  # Whatever the store raises, it must not hide how the migration ended.
            self.log.warning("The report was not saved: %s", error)

    def _keep_verified_outlets(self, run: "TaskRun", result: "Result", held: "Result") -> None:
        """Airflow updates whatever outlets the task has when it ends."""
        worked_on = set() if result.kind == "dry run" or self.result["idle"] else {c.name for c in result.collections}
        withheld = [
            collection_asset(run.mapping.target.name, each.name, run.mongo_conn_id)
            for each in held.collections
            if not (each.name in worked_on and each.state == "done" and each.verified)
        ]
        task = run.context["ti"].task
        task.outlets = [outlet for outlet in task.outlets if outlet not in withheld]

    def _go_on(self, run: "TaskRun") -> None:
        from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator

        until, this_run = self.result["until"], run.context["dag_run"]
        if self.go_on and not run.holder.one_process and (until is None or time.time() < until):
            conf = {**(this_run.conf or {}), "keep_to_window": until is not None}
            next_run = TriggerDagRunOperator(
                task_id="go_on", trigger_dag_id=this_run.dag_id, conf=conf, logical_date=None
            )
            next_run.execute(run.context)
