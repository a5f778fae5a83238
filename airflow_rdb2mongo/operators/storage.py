"""Open the staging and reports folders, on a disk or in object storage."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from airflow.sdk import BaseHook, ObjectStoragePath, conf
from airflow.sdk.exceptions import AirflowNotFoundException
from upath import UPath

from airflow_rdb2mongo.errors import UsageError
from airflow_rdb2mongo.report.file import save_page
from airflow_rdb2mongo.staging import Staging


def open_staging(folder: str | None, run: str) -> Staging:
    return Staging(_open_folder(folder, "staging") / run)


def save_report(name: str, page: str) -> str:
    """Gives where it is."""
    path = _open_folder(None, "reports") / name
    if path.protocol not in ("", "file", "local"):
        path.write_text(page, encoding="utf-8")
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        save_page(Path(path.path), page)
    return str(path)


def _open_folder(folder: str | None, kind: str) -> Any:
    home, setting = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")), f"[rdb2mongo] {kind}_folder"
    folder = folder or conf.get("rdb2mongo", f"{kind}_folder", fallback="") or str(home / f"rdb2mongo-{kind}")
    url = urlsplit(folder)
    if not url.scheme:  # ObjectStoragePath would import every provider's file system, in every task.
        return UPath(Path(folder).expanduser().absolute())
    if ":" in url.netloc and "@" in folder:  # Not quoted: it holds a secret.
        raise UsageError(f"{setting} takes a connection id, not a key and a secret: s3://conn_id@bucket/prefix.")
    if url.username:
        try:  # Amazon's hook would only warn, and go on with whatever credentials the machine has.
            BaseHook.get_connection(url.username)
        except AirflowNotFoundException:
            raise UsageError(f'Airflow has no connection "{url.username}", which {setting} names.') from None
    try:
        return ObjectStoragePath(folder)
    except (ImportError, ValueError) as error:
        raise UsageError(
            f"Cannot open the {url.scheme}:// storage in {setting}: {error}. Every worker needs the Airflow provider "
            "for it; for S3, install airflow-rdb2mongo[s3]."
        ) from None
