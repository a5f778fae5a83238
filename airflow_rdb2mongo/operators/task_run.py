"""A running task's view of its migration."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow.sdk import Context

from airflow_rdb2mongo.hooks.mongo import TargetHook
from airflow_rdb2mongo.hooks.source import source_settings
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.migration.dry_run import dry_run
from airflow_rdb2mongo.migration.ownership import writing
from airflow_rdb2mongo.migration.progress import Progress
from airflow_rdb2mongo.migration.session import Options, Session, open_session, open_target
from airflow_rdb2mongo.operators.storage import open_staging
from airflow_rdb2mongo.report.model import Result
from airflow_rdb2mongo.sources.settings import SourceSettings
from airflow_rdb2mongo.staging import Staging
from airflow_rdb2mongo.target.connection import Db
from airflow_rdb2mongo.target.lease import Holder


class TaskRun:
    def __init__(
        self,
        context: Context,
        mapping: str,
        source_conn_id: str | None,
        mongo_conn_id: str | None,
        staging_folder: str | None,
    ) -> None:
        self.context = context
        self.mapping = read_mapping(mapping)
        self._source_conn_id = source_conn_id or self.mapping.source.conn
        self.mongo_conn_id = mongo_conn_id = mongo_conn_id or self.mapping.target.conn
        self.mongo = TargetHook(mongo_conn_id).settings()
        run = context["dag_run"]
        # One DAG may hold the task groups of several mappings. `airflow dags test` is one process for all tasks.
        token = _hashed(run.dag_id, run.run_id, Path(mapping).name)
        self.holder = Holder(
            token, f"the DAG {run.dag_id}, run {run.run_id}", one_process=run.triggering_user_name == "dag_test"
        )
        self._staging_folder = staging_folder
        # Runs with the same prefix need the same lease, so the one that holds it may remove the others' files.
        first = min(self.mapping.names)
        self._prefix = _hashed(mongo_conn_id, self.mapping.target.name, first)[:12]

    @property
    def source(self) -> SourceSettings:
        return source_settings(self._source_conn_id)

    @staticmethod
    def progress(log: Any) -> Progress:
        class Logged(Progress):
            def say(self, message: str) -> None:
                log.info("%s", message)

        return Logged()

    @cached_property
    def staging(self) -> Staging:
        return open_staging(self._staging_folder, f"{self._prefix}-{self.holder.token}")

    def remove_leftovers(self) -> None:
        """Those of runs that never reached `finish`. Only for the holder of the lease."""
        self.staging.clear(self._prefix)

    def target(self) -> AbstractContextManager[Db]:
        return open_target(self.mapping, self.mongo)

    def dry_run(self, options: dict[str, Any]) -> Result:
        """With keys for examples, and no values: the result goes into XCom and the log."""
        with self.reading(options) as session:
            return dry_run(
                session.source,
                session.collections,
                options["chunk_rows"],
                with_values=False,
                validators=session.validators,
            )

    def reading(self, options: dict[str, Any], only: Collection[str] | None = None) -> AbstractContextManager[Session]:
        """With `only`, no other collection is laid out."""
        return open_session(self.mapping, self.source, self.mongo, Options(**options), only)

    @contextmanager
    def session(self, options: dict[str, Any], only: Collection[str] | None = None) -> Iterator[Session]:
        """Connected, and holding the DAG run's lease."""
        with self.reading(options, only) as opened, writing(opened, self.holder) as session:
            yield session


def _hashed(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
