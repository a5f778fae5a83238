"""Save the HTML report. It holds set-aside rows, so only its owner may read the file."""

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
