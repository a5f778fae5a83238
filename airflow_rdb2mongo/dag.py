"""A DAG for each mapping file, and the task group inside it. Parsing reads the files and opens no connection."""

import re
from datetime import UTC, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, CronTriggerTimetable, Param, TaskGroup, conf, task_group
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
    """A DAG for each `*.xml` in the folder, by id. The default is the setting `[rdb2mongo] mappings_folder`."""
    folder = folder or conf.get("rdb2mongo", "mappings_folder", fallback="")
    folder = Path(folder or Path(str(conf.get("core", "dags_folder"))).parent / "include" / "mappings").expanduser()
    dags: dict[str, DAG] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() == ".xml" and not path.name.startswith("."):
            dag_id = _dag_id(path)
            while dag_id in dags:  # "a b.xml" and "a_b.xml"
                dag_id += "_"
            dags[dag_id] = create_dag(path, dag_id=dag_id, **dag_kwargs)
    return dags


def create_dag(mapping: str | Path, **dag_kwargs: Any) -> DAG:
    """The DAG `rdb2mongo_NAME` for `NAME.xml`. That of a broken mapping has one task, which fails with the mistakes."""
    path = Path(mapping).absolute()
    settings: dict[str, Any] = {
        "dag_id": _dag_id(path),
        "schedule": None,
        "max_active_runs": 1,
        "tags": ["rdb2mongo"],
    } | dag_kwargs
    try:
        read = read_mapping(path)
    except MappingError as error:
        quoted = "".join(f"    {line}\n" for line in str(error).splitlines())
        broken: dict[str, Any] = {
            "description": f"Broken mapping: {error.mistakes[0]}"[:500],
            "doc_md": f"This mapping has mistakes:\n\n{quoted}",
        }
        settings |= broken
        settings["tags"] = [*settings["tags"], "broken mapping"]
        with DAG(**settings) as dag:
            operators.PlanOperator(task_id="broken_mapping", mapping=path)
        return dag
    params = {name: Param(default, **schema) for name, (default, schema) in _OPTIONS.items()}
    if read.window:
        start, offset = read.window.start, (zone(read.window.timezone) or UTC).utcoffset(None)
        timezone = read.window.timezone if offset is None else FixedTimezone(int(offset.total_seconds()))
        timetable = CronTriggerTimetable(f"{start.minute} {start.hour} * * *", timezone=timezone)
        settings |= {"schedule": timetable, "catchup": False} | dag_kwargs
    settings = {"description": f"{read.source.name} to {read.target.name}", **settings}
    settings |= {
        "params": params | settings.get("params", {}),
        "default_args": _RETRIES | settings.get("default_args", {}),
    }
    with DAG(**settings) as dag:
        _tasks(path, {name: dag.param(name) for name in _OPTIONS}, {}, go_on=True)
    return dag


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
