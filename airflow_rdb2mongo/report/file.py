"""Save a page. It holds set-aside rows, so on a disk only its user may read it."""

import os
from pathlib import Path

from airflow_rdb2mongo.errors import RefusedError


def save_page(path: Path, page: str) -> None:
    try:
        with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if path.is_file():  # One that was there has kept its mode.
                os.fchmod(file.fileno(), 0o600)
            file.write(page)
    except OSError as error:
        raise RefusedError(f"Cannot write {path}: {error.strerror}.") from None
