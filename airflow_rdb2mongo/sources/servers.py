"""Connect to a source of any dialect."""

from importlib.util import find_spec
from pkgutil import resolve_name

from airflow_rdb2mongo.columns.runtime import prepare_process
from airflow_rdb2mongo.errors import UsageError
from airflow_rdb2mongo.sources.registry import DIALECTS
from airflow_rdb2mongo.sources.settings import SourceSettings
from airflow_rdb2mongo.sources.source import Source


def connect(settings: SourceSettings, database: str, schema: str | None = None) -> Source:
    prepare_process()
    kind = DIALECTS[settings.dialect]
    if kind.optional_driver and not find_spec(kind.optional_driver[0]):
        raise UsageError(kind.optional_driver[1])
    source: Source = resolve_name(kind.source_class)(settings, database, schema)
    return source
