"""The staging folder that the settings name."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from airflow.sdk import BaseHook, ObjectStoragePath, conf
from airflow.sdk.exceptions import AirflowNotFoundException
from upath import UPath

from airflow_rdb2mongo.errors import UsageError
from airflow_rdb2mongo.staging import SETTING, Staging


def open_staging(folder: str | None, run: str) -> Staging:
    home = Path(os.environ.get("AIRFLOW_HOME", "~/airflow"))
    folder = folder or conf.get("rdb2mongo", "staging_folder", fallback="") or str(home / "rdb2mongo-staging")
    url = urlsplit(folder)
    if not url.scheme:  # ObjectStoragePath would import every provider's file system, in every task.
        return Staging(UPath(Path(folder).expanduser().absolute()) / run)
    if ":" in url.netloc and "@" in folder:  # Not quoted: it holds a secret.
        raise UsageError(f"{SETTING} takes a connection id, not a key and a secret: s3://conn_id@bucket/prefix.")
    if url.username:
        try:  # Amazon's hook would only warn, and go on with whatever credentials the machine has.
            BaseHook.get_connection(url.username)
        except AirflowNotFoundException:
            raise UsageError(f'Airflow has no connection "{url.username}", which {SETTING} names.') from None
    try:
        return Staging(ObjectStoragePath(folder) / run)
    except (ImportError, ValueError) as error:
        raise UsageError(
            f"Cannot open the {url.scheme}:// storage in {SETTING}: {error}. Every worker needs the Airflow provider "
            "for it; for S3, install airflow-rdb2mongo[s3]."
        ) from None
