"""What all the operators share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from airflow_rdb2mongo.errors import Rdb2MongoError, TransientError

if TYPE_CHECKING:
    from airflow_rdb2mongo.operators.task_run import TaskRun


class TaskStopped(BaseException):
    """Airflow retries it. It may surface at any line, so it is no `Exception`, which drivers and tidying-up swallow."""


class MigrationOperator(BaseOperator):
    """
    A task of one mapping's migration.

    :param mapping: The path of the mapping file.
    :param source_conn_id: The source's connection. Default: the mapping's ``conn``.
    :param mongo_conn_id: The target's connection. Default: the mapping's ``conn``.
    :param staging_folder: Where tasks hand chunks on. Default: the setting ``[rdb2mongo] staging_folder``.
    """

    _is_working = _is_stopped = False

    def __init__(
        self,
        *,
        mapping: str | Path,
        source_conn_id: str | None = None,
        mongo_conn_id: str | None = None,
        staging_folder: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mapping = str(mapping)
        self.source_conn_id = source_conn_id
        self.mongo_conn_id = mongo_conn_id
        self.staging_folder = staging_folder

    def execute(self, context: Context) -> Any:
        """The one place that decides between a retry and a failure."""
        from airflow_rdb2mongo.operators.task_run import TaskRun

        try:
            self._is_working = True
            if self._is_stopped:
                self.on_kill()
            return self.work(
                TaskRun(context, self.mapping, self.source_conn_id, self.mongo_conn_id, self.staging_folder)
            )
        except TransientError:
            raise
        except Rdb2MongoError as error:
            raise AirflowFailException(str(error)) from None
        finally:
            self._is_working = False

    def work(self, run: "TaskRun") -> Any:
        raise NotImplementedError

    def on_kill(self) -> None:
        """On SIGTERM Airflow only calls this, from its signal handler; if it returns, the task runs on and succeeds."""
        self._is_stopped = True
        # Outside `execute`, raising would cut into Airflow's own messages, or hide an `execution_timeout`.
        if self._is_working:
            raise TaskStopped("The task was told to stop.")
