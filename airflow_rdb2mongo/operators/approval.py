"""The task that waits for a person's approval between the cutover's checks and the seal."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import Context

from airflow_rdb2mongo.operators.markdown import code_block
from airflow_rdb2mongo.operators.options import default_name


class ApproveCutoverOperator(ApprovalOperator):
    """
    Show what the checks found, and ask. A rejection is kept in the ledger, and skips the tasks that follow.

    :param mapping: The path of the mapping file.
    :param readiness: The output of a ``CutoverOperator`` with ``seal=False``.
    :param mongo_conn_id: The target's connection. Default: the mapping's ``conn``.
    :param report: The name of the saved report, without ``.html``.
    """

    template_fields: Collection[str] = ("readiness",)

    def __init__(
        self,
        *,
        mapping: str | Path,
        readiness: Any,
        mongo_conn_id: str | None = None,
        report: str | None = None,
        subject: str = "Cut over to MongoDB?",
        **kwargs: Any,
    ) -> None:
        super().__init__(subject=subject, **kwargs)
        self.mapping = str(mapping)
        self.readiness = readiness
        self.mongo_conn_id = mongo_conn_id
        self.report = report or default_name(mapping)

    def execute(self, context: Context) -> Any:
        self.body = (
            "On approval the checks are made again, and if they pass, the migration is sealed.\n\n"
            f"{code_block([self.readiness['summary']])}"
        )
        return super().execute(context)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        if self.REJECT in event.get("chosen_options", ()):
            from airflow_rdb2mongo.jobs.status.last_cutover import note_rejection
            from airflow_rdb2mongo.operators.publishing import publish
            from airflow_rdb2mongo.operators.task_run import TaskRun

            run = TaskRun(context, self.mapping, None, self.mongo_conn_id, None)
            with run.target() as target:
                note_rejection(
                    target, run.mapping.names, (event.get("responded_by_user") or {}).get("name") or "someone"
                )
            publish(run, self.report, self.log)
        return super().execute_complete(context, event)
