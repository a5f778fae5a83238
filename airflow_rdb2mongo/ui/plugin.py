"""Register the Migration tab. Every Airflow process loads this file, so the routes load with their first request."""

from typing import Any
from urllib.parse import urlsplit

from airflow.plugins_manager import AirflowPlugin
from airflow.sdk import conf

_PREFIX = "/rdb2mongo"


async def _app(scope: Any, receive: Any, send: Any) -> None:
    from airflow_rdb2mongo.ui.routes import app

    await app(scope, receive, send)


class MigrationPlugin(AirflowPlugin):
    name = "rdb2mongo"
    fastapi_apps = [{"name": "rdb2mongo", "app": _app, "url_prefix": _PREFIX}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            "name": "Migration",
            "destination": "dag",
            "url_route": "migration",
            "href": urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/") + _PREFIX + "/dags/{DAG_ID}",
            "applies_to": {"dag.tags.name": ["rdb2mongo"]},
        }
    ]
