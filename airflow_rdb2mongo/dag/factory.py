"""Build the DAGs and the task group."""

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
from airflow_rdb2mongo.dag import docs, forms
from airflow_rdb2mongo.errors import MappingError
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.mapping.outline import Outline
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.mapping.vocabulary import zone
from airflow_rdb2mongo.operators.assets import collection_asset

_RETRIES: dict[str, Any] = {"retries": 4, "retry_delay": timedelta(seconds=5), "retry_exponential_backoff": 2.0}
_TAG = "rdb2mongo"  # The Migration tab is shown on the DAGs that have it.


def create_dags(folder: str | Path | None = None, **dag_kwargs: Any) -> dict[str, DAG]:
    """The DAGs of each `*.xml` in the folder, by id. The default is the setting `[rdb2mongo] mappings_folder`."""
    folder = folder or conf.get("rdb2mongo", "mappings_folder", fallback="")
    folder = Path(folder or Path(str(conf.get("core", "dags_folder"))).parent / "include" / "mappings").expanduser()
    dags: dict[str, DAG] = {}
    synced: dict[str, Mapping] = {}
    for path in sorted(folder.absolute().iterdir()):
        if path.suffix.lower() == ".xml" and not path.name.startswith("."):
            dag_id = _unused(_dag_id(path), dags)
            dags[dag_id], mapping = _migration_dag(path, dag_kwargs | {"dag_id": dag_id})
            if mapping and mapping.sync_every:
                synced[dag_id] = mapping
    unscheduled = {key: value for key, value in dag_kwargs.items() if key != "schedule"}
    for name, mapping in synced.items():
        for suffix, create in (("_sync", create_sync_dag), ("_cutover", create_cutover_dag)):
            dag_id = _unused(name + suffix, dags)
            dags[dag_id] = create(mapping.file, **unscheduled, dag_id=dag_id)
    return dags


def create_dag(mapping: str | Path, **dag_kwargs: Any) -> DAG:
    """The DAG `rdb2mongo_NAME` for `NAME.xml`. That of a broken mapping has one task, which fails with the mistakes."""
    return _migration_dag(Path(mapping).absolute(), dag_kwargs)[0]


def _migration_dag(path: Path, dag_kwargs: dict[str, Any]) -> tuple[DAG, Mapping | None]:
    try:
        mapping = read_mapping(path)
    except MappingError as error:
        broken = {
            "description": f"Broken mapping: {error.mistakes[0]}"[:500],
            "doc_md": f"This mapping has mistakes:\n\n{docs.code_block([str(error)])}",
            "tags": [*dag_kwargs.get("tags", ()), "broken mapping"],
        }
        with DAG(**_settings(path, "", {}, {}, dag_kwargs | broken)) as dag:
            operators.PlanOperator(task_id="broken_mapping", mapping=path, retries=0)
        return dag, None
    form, outline = forms.migration_form(mapping), _outline(mapping, dag_kwargs.get("default_args", {}))
    own: dict[str, Any] = {
        "description": f"{mapping.source.name} to {mapping.target.name}",
        "doc_md": docs.describe(mapping, outline, "Moves a relational database into MongoDB, and verifies it."),
    }
    if window := mapping.window:
        offset = (zone(window.timezone) or UTC).utcoffset(None)
        timezone = window.timezone if offset is None else FixedTimezone(int(offset.total_seconds()))
        timetable = CronTriggerTimetable(f"{window.start.minute} {window.start.hour} * * *", timezone=timezone)
        own |= {"schedule": timetable, "catchup": False}
    with DAG(**_settings(path, "", own, form, dag_kwargs)) as dag:
        _tasks(path, outline, {name: dag.param(name) for name in form}, {}, form=list(dag.params))
    return dag, mapping


def create_sync_dag(mapping: str | Path, **dag_kwargs: Any) -> DAG:
    """The DAG `rdb2mongo_NAME_sync`, which runs as often as the mapping's `<sync>` says."""
    read, form = read_mapping(path := Path(mapping).absolute()), forms.sync_form()
    outline, purpose = _outline(read, dag_kwargs.get("default_args", {})), "Applies the source's changes."
    own = {"description": purpose, "doc_md": docs.describe(read, outline, purpose), "catchup": False}
    own["schedule"] = DeltaTriggerTimetable(timedelta(seconds=read.sync_every or 60))
    with DAG(**_settings(path, "_sync", own, form, dag_kwargs)) as dag:
        options = {name: dag.param(name) for name in form}
        # The next run is its retry.
        operators.SyncOperator(
            task_id="sync", mapping=path, options=options, retries=0, doc_json=docs.for_the_tab(outline)
        )
    return dag


def create_cutover_dag(mapping: str | Path, **dag_kwargs: Any) -> DAG:
    """The DAG `rdb2mongo_NAME_cutover`: go or no-go, with a person's approval before the seal if the form asks."""
    read = read_mapping(path := Path(mapping).absolute())
    outline, purpose = _outline(read, dag_kwargs.get("default_args", {})), "Says go or no-go, and on go seals."
    own = {"description": purpose, "doc_md": docs.describe(read, outline, purpose)}
    with DAG(**_settings(path, "_cutover", own, forms.cutover_form(), dag_kwargs)) as dag:
        kwargs: dict[str, Any] = {"mapping": path} | {name: dag.param(name) for name in ("quiet_for", "accept_rejects")}
        ready = operators.CutoverOperator(task_id="ready", seal=False, pre_execute=_if_approval_is_asked, **kwargs)
        approve = ApprovalOperator(
            task_id="approve",
            subject="Cut over to MongoDB?",
            body="Every check has passed. On approval they are made again, and the migration is sealed.",
            pre_execute=_if_approval_is_asked,
        )
        kwargs |= {"trigger_rule": "none_failed", "doc_json": docs.for_the_tab(outline)}
        ready >> approve >> operators.CutoverOperator(task_id="cutover", **kwargs)
    return dag


def _outline(mapping: Mapping, operator_kwargs: dict[str, Any]) -> Outline:
    return Outline.of(mapping, operator_kwargs.get("mongo_conn_id"))


def _if_approval_is_asked(context: Context) -> None:
    if not context["params"]["ask_approval"]:
        raise AirflowSkipException("No approval was asked for.")


def _settings(
    path: Path, suffix: str, own: dict[str, Any], params: dict[str, Param], dag_kwargs: dict[str, Any]
) -> dict[str, Any]:
    settings = {"dag_id": _dag_id(path) + suffix, "schedule": None, "max_active_runs": 1}
    return (settings | own | dag_kwargs) | {
        "tags": [_TAG, *dag_kwargs.get("tags", ())],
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
        path, outline = Path(mapping).absolute(), None
        with suppress(MappingError):  # `plan` fails with the mistakes.
            outline = _outline(read_mapping(path), group.dag.default_args | group.default_args | operator_kwargs)
        group.dag.tags.add(_TAG)
        _tasks(path, outline, options or {}, operator_kwargs)
    return group


def _dag_id(path: Path) -> str:
    return "rdb2mongo_" + re.sub(r"[^\w-]", "_", path.stem)[:200]


def _tasks(
    mapping: Path,
    outline: Outline | None,
    options: dict[str, Any],
    kwargs: dict[str, Any],
    form: list[str] | None = None,
) -> None:
    """With the names of a `form`, the DAG is all ours."""
    # Later phases go first, so that batches leave staging before more enter it.
    kwargs = {"mapping": mapping, "weight_rule": "upstream", **kwargs}
    plan = operators.PlanOperator(
        task_id="plan", options=options, form=form, **{"doc_json": outline and docs.for_the_tab(outline)} | kwargs
    )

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
    assets = (
        [collection_asset(outline.target, name, outline.mongo_conn_id) for name in outline.collections]
        if outline
        else []
    )
    kwargs["outlets"] = [*kwargs.get("outlets", ()), *assets]
    operators.ReportOperator(task_id="report", result=finish.output, go_on=form is not None, **kwargs)
