"""The tasks for a source that is still being written to."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowSkipException

from airflow_rdb2mongo.errors import RefusedError, UsageError
from airflow_rdb2mongo.mapping import durations
from airflow_rdb2mongo.operators.base import MigrationOperator
from airflow_rdb2mongo.operators.options import flag, refuse_unknown

if TYPE_CHECKING:
    from airflow_rdb2mongo.operators.task_run import TaskRun


class SyncOperator(MigrationOperator):
    """
    Apply the source's changes up to now. It is skipped while a run has the lease, and once the migration is sealed.

    :param options: Any of ``recount``, ``repair`` and ``allow_deletes``.
    """

    template_fields: Sequence[str] = ("options",)

    def __init__(self, *, options: dict[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.options = options or {}

    def work(self, run: "TaskRun") -> Any:
        from airflow_rdb2mongo.live.sync import sync
        from airflow_rdb2mongo.migration.session import Options
        from airflow_rdb2mongo.operators import metrics
        from airflow_rdb2mongo.report.text import render
        from airflow_rdb2mongo.target.lease import SealedError

        refuse_unknown(self.options, ("recount", "repair", "allow_deletes"))
        options: dict[str, Any] = {name: flag(name, value) for name, value in self.options.items()}
        window = run.mapping.window
        recount = options.pop("recount", False)
        if window and run.context["dag_run"].run_type == "scheduled":
            options["whole_until"] = window.closes_at(datetime.now(UTC)).timestamp()
        try:
            result = sync(run.mapping, run.source, run.mongo, Options(**options), run.progress(self.log), recount)
        except SealedError as error:
            raise AirflowSkipException(str(error)) from None
        self.log.info("\n%s", render(result))
        metrics.publish(run.mapping.target.name, result)
        if result.failed or result.paused:
            raise (RefusedError if result.failed else AirflowSkipException)(result.headline)
        return result.headline


class CutoverOperator(MigrationOperator):
    """
    Go or no-go. On no-go it fails, and its log lists what is missing. It returns the checks.

    :param quiet_for: How long the mapped tables must have been quiet, unless the source is read-only.
    :param accept_rejects: Go although rows were set aside.
    :param seal: On go, seal the migration.
    """

    template_fields: Sequence[str] = ("quiet_for", "accept_rejects")

    def __init__(
        self, *, quiet_for: Any = "60s", accept_rejects: Any = False, seal: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.quiet_for = quiet_for
        self.accept_rejects = accept_rejects
        self.seal = seal

    def work(self, run: "TaskRun") -> Any:
        from airflow_rdb2mongo.live.cutover import Terms, cutover

        if (seconds := durations.seconds(str(self.quiet_for))) is None:
            raise UsageError(f"quiet_for must be {durations.EXAMPLES}.")
        accepts = flag("accept_rejects", self.accept_rejects)
        readiness = cutover(
            run.mapping, run.source, run.mongo, run.progress(self.log), Terms(seconds, accepts, seal=self.seal)
        )
        self.log.info("\n%s", readiness.render())
        if not readiness.ok:
            raise RefusedError(readiness.render())
        return readiness.to_json()
