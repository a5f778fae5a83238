"""A DAG for each mapping file, and the task group inside it. Parsing reads the files and opens no connection."""

import re
from contextlib import suppress
from datetime import UTC, timedelta
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG, Context, CronTriggerTimetable, DeltaTriggerTimetable, Param, TaskGroup, conf, task_group
from airflow.sdk.exceptions import AirflowSkipException
from pendulum import FixedTimezone

from airflow_rdb2mongo import operators
from airflow_rdb2mongo.errors import MappingError
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.mapping.vocabulary import zone
from airflow_rdb2mongo.operators.plan import CHUNKS_PER_BATCH, MAX_CHUNKS

_RETRIES: dict[str, Any] = {"retries": 4, "retry_delay": timedelta(seconds=5), "retry_exponential_backoff": 2.0}
_OPTIONS: dict[str, tuple[Any, dict[str, Any]]] = {
    "dry_run": (
        False,
        {"type": "boolean", "description": "Apply the rules to all the data and report. Write nothing."},
    ),
    "keep_to_window": (False, {"type": "boolean", "description": "Take no new work outside the mapping's window."}),
    "chunks_per_batch": (
        CHUNKS_PER_BATCH,
        {"type": "integer", "minimum": 1, "description": "Chunks that each task takes."},
    ),
    "max_chunks": (
        MAX_CHUNKS,
        {"type": "integer", "minimum": 1, "description": "Chunks that one run stages, each about 32 MiB."},
    ),
    "verify": (True, {"type": "boolean", "description": "Read every document back and compare its md5."}),
    "repair": (False, {"type": "boolean", "description": "Overwrite our documents that someone else has changed."}),
    "allow_deletes": (
        False,
        {"type": "boolean", "description": "Allow deleting over 100 documents and 10% of a collection."},
    ),
    "new_source": (False, {"type": "boolean", "description": "Accept another source server, database or table."}),
    "chunk_rows": (
        None,
        {"type": ["null", "integer"], "minimum": 1, "description": "Root rows a chunk. Empty: by bytes."},
    ),
}


def create_dags(folder: str | Path | None = None, **dag_kwargs: Any) -> dict[str, DAG]:
    """The DAGs of each `*.xml` in the folder, by id. The default is the setting `[rdb2mongo] mappings_folder`."""
    folder = folder or conf.get("rdb2mongo", "mappings_folder", fallback="")
    folder = Path(folder or Path(str(conf.get("core", "dags_folder"))).parent / "include" / "mappings").expanduser()
    dags: dict[str, DAG] = {}
    synced: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() == ".xml" and not path.name.startswith("."):
            dag_id = _unused(_dag_id(path), dags)
            dags[dag_id] = create_dag(path, dag_id=dag_id, **dag_kwargs)
            with suppress(MappingError):
                if read_mapping(path).sync_every:
                    synced[dag_id] = path
    for name, path in synced.items():
        for suffix, create in (("_sync", create_sync_dag), ("_cutover", create_cutover_dag)):
            dag_id = _unused(name + suffix, dags)
            dags[dag_id] = create(
                path, **{key: value for key, value in dag_kwargs.items() if key != "schedule"}, dag_id=dag_id
            )
    return dags


def create_dag(mapping: str | Path, **dag_kwargs: Any) -> DAG:
    """The DAG `rdb2mongo_NAME` for `NAME.xml`. That of a broken mapping has one task, which fails with the mistakes."""
    path = Path(mapping).absolute()
    try:
        read = read_mapping(path)
    except MappingError as error:
        quoted = "".join(f"    {line}\n" for line in str(error).splitlines())
        broken: dict[str, Any] = {
            "description": f"Broken mapping: {error.mistakes[0]}"[:500],
            "doc_md": f"This mapping has mistakes:\n\n{quoted}",
        }
        settings = _settings(path, "", {}, {}, dag_kwargs | broken)
        settings["tags"] = [*settings["tags"], "broken mapping"]
        with DAG(**settings) as dag:
            operators.PlanOperator(task_id="broken_mapping", mapping=path, retries=0)
        return dag
    params = {name: Param(default, **schema) for name, (default, schema) in _OPTIONS.items()}
    own: dict[str, Any] = {"description": f"{read.source.name} to {read.target.name}"}
    if read.window:
        start, offset = read.window.start, (zone(read.window.timezone) or UTC).utcoffset(None)
        timezone = read.window.timezone if offset is None else FixedTimezone(int(offset.total_seconds()))
        timetable = CronTriggerTimetable(f"{start.minute} {start.hour} * * *", timezone=timezone)
        own |= {"schedule": timetable, "catchup": False}
    with DAG(**_settings(path, "", own, params, dag_kwargs)) as dag:
        _tasks(path, {name: dag.param(name) for name in _OPTIONS}, {}, go_on=True)
    return dag


def create_sync_dag(mapping: str | Path, **dag_kwargs: Any) -> DAG:
    """The DAG `rdb2mongo_NAME_sync`, which runs as often as the mapping's `<sync>` says."""
    path = Path(mapping).absolute()
    every = timedelta(seconds=read_mapping(path).sync_every or 60)
    params = {
        "recount": Param(False, type="boolean", description="Then bring the row account up to date, however large."),
        **{name: Param(_OPTIONS[name][0], **_OPTIONS[name][1]) for name in ("repair", "allow_deletes")},
    }
    own = {"schedule": DeltaTriggerTimetable(every), "catchup": False, "description": "Apply the source's changes"}
    with DAG(**_settings(path, "_sync", own, params, dag_kwargs)) as dag:
        # The next run is its retry.
        operators.SyncOperator(
            task_id="sync", mapping=path, options={name: dag.param(name) for name in params}, retries=0
        )
    return dag


def create_cutover_dag(mapping: str | Path, **dag_kwargs: Any) -> DAG:
    """The DAG `rdb2mongo_NAME_cutover`: go or no-go, with a person's approval before the seal if the form asks."""
    path = Path(mapping).absolute()
    params = {
        "quiet_for": Param(
            "60s",
            type="string",
            description="How long the mapped tables must have been quiet, unless the source is read-only.",
        ),
        "accept_rejects": Param(False, type="boolean", description="Go although rows were set aside."),
        "ask_approval": Param(False, type="boolean", description="On go, wait for someone to approve before sealing."),
    }
    with DAG(**_settings(path, "_cutover", {"description": "Go or no-go, and the seal"}, params, dag_kwargs)) as dag:
        kwargs: dict[str, Any] = {
            "mapping": path,
            "quiet_for": dag.param("quiet_for"),
            "accept_rejects": dag.param("accept_rejects"),
        }
        ready = operators.CutoverOperator(task_id="ready", seal=False, pre_execute=_if_approval_is_asked, **kwargs)
        approve = ApprovalOperator(
            task_id="approve",
            subject="Cut over to MongoDB?",
            body="Every check has passed. On approval they are made again, and the migration is sealed.",
            pre_execute=_if_approval_is_asked,
        )
        ready >> approve >> operators.CutoverOperator(task_id="cutover", trigger_rule="none_failed", **kwargs)
    return dag


def _if_approval_is_asked(context: Context) -> None:
    if not context["params"]["ask_approval"]:
        raise AirflowSkipException("No approval was asked for.")


def _settings(
    path: Path, suffix: str, own: dict[str, Any], params: dict[str, Param], dag_kwargs: dict[str, Any]
) -> dict[str, Any]:
    settings = {"dag_id": _dag_id(path) + suffix, "schedule": None, "max_active_runs": 1, "tags": ["rdb2mongo"]}
    return (settings | own | dag_kwargs) | {
        "params": params | dag_kwargs.get("params", {}),
        "default_args": _RETRIES | dag_kwargs.get("default_args", {}),
    }


def _unused(dag_id: str, dags: dict[str, DAG]) -> str:
    while dag_id in dags:  # "a b.xml" and "a_b.xml"
        dag_id += "_"
    return dag_id


def migration_task_group(
    mapping: str | Path,
    group_id: str = "rdb2mongo",
    options: dict[str, Any] | None = None,
    **operator_kwargs: Any,
) -> TaskGroup:
    """A whole migration inside your own DAG. `operator_kwargs`, such as `source_conn_id` or `pool`, go to each task."""
    with TaskGroup(group_id) as group:
        group.default_args = _RETRIES | group.default_args
        _tasks(Path(mapping).absolute(), options or {}, operator_kwargs, go_on=False)
    return group


def _dag_id(path: Path) -> str:
    return "rdb2mongo_" + re.sub(r"[^\w-]", "_", path.stem)[:200]


def _tasks(mapping: Path, options: dict[str, Any], kwargs: dict[str, Any], go_on: bool) -> None:
    # Later phases go first, so that batches leave staging before more enter it.
    kwargs = {"mapping": mapping, "weight_rule": "upstream", **kwargs}
    plan = operators.PlanOperator(task_id="plan", options=options, **kwargs)

    @task_group(group_id="batch")
    def phases(batch: Any) -> Any:
        for operator in (
            operators.ExtractOperator,
            operators.ValidateOperator,
            operators.CleanOperator,
            operators.NestOperator,
            operators.LoadOperator,
            operators.VerifyOperator,
        ):
            batch = operator(task_id=operator.phase, batch=batch, **kwargs).output
        return batch

    finish = operators.FinishOperator(
        task_id="finish", planned=plan.output, verified=phases.expand(batch=plan.output), **kwargs
    )
    operators.ReportOperator(task_id="report", result=finish.output, go_on=go_on, **kwargs)
