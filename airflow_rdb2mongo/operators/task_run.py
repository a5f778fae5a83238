"""A running task's view of its migration."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from airflow.sdk import Context, ObjectStoragePath, conf

from airflow_rdb2mongo.hooks.mongo import TargetHook
from airflow_rdb2mongo.hooks.mysql import SourceHook
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.migration.dry_run import dry_run
from airflow_rdb2mongo.migration.ownership import writing
from airflow_rdb2mongo.migration.session import Options, Session, lay_out, open_session, open_source, open_target
from airflow_rdb2mongo.report.model import Result
from airflow_rdb2mongo.staging import Staging
from airflow_rdb2mongo.target.connection import Db
from airflow_rdb2mongo.target.lease import Holder


class TaskRun:
    def __init__(
        self,
        context: Context,
        mapping: str,
        mysql_conn_id: str | None,
        mongo_conn_id: str | None,
        staging_folder: str | None,
    ) -> None:
        self.context = context
        self.mapping = read_mapping(mapping)
        self._mysql_conn_id = mysql_conn_id or self.mapping.source.conn
        self._target = TargetHook(mongo_conn_id or self.mapping.target.conn).settings()
        run = context["dag_run"]
        # One DAG may hold the task groups of several mappings. `airflow dags test` is one process for all tasks.
        token = hashlib.sha256(repr((run.dag_id, run.run_id, Path(mapping).name)).encode()).hexdigest()[:24]
        self.holder = Holder(
            token, f"the DAG {run.dag_id}, run {run.run_id}", one_process=run.triggering_user_name == "dag_test"
        )
        folder = (
            staging_folder
            or conf.get("rdb2mongo", "staging_folder", fallback="")
            or str(_airflow_home() / "rdb2mongo-staging")
        )
        self.staging = Staging(ObjectStoragePath(folder) / token)

    def target(self) -> AbstractContextManager[Db]:
        return open_target(self.mapping, self._target)

    def dry_run(self, options: dict[str, Any]) -> Result:
        """With keys for examples, and no values: the result goes into XCom and the log."""
        with open_source(self.mapping, SourceHook(self._mysql_conn_id).settings()) as source:
            return dry_run(source, lay_out(self.mapping, source), options.get("chunk_rows"), with_values=False)

    @contextmanager
    def session(self, options: dict[str, Any]) -> Iterator[Session]:
        """Connected, and holding the DAG run's lease."""
        source = SourceHook(self._mysql_conn_id).settings()
        with (
            open_session(self.mapping, source, self._target, Options(**options)) as opened,
            writing(opened, self.holder) as session,
        ):
            yield session


def _airflow_home() -> Path:
    return Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser()
