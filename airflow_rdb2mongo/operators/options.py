"""Parse the operators' options, which a template gives as text. A value that is not understood is refused."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from airflow_rdb2mongo.errors import UsageError, did_you_mean

MODES = ("migrate", "dry run", "verify", "repair")
POOL_SIZES = ("workers", "readers")


def default_name(mapping: str | Path) -> str:
    """Of the mapping's DAG, and of its saved report."""
    return "rdb2mongo_" + re.sub(r"[^\w-]", "_", Path(mapping).stem)[:200]


def refuse_unknown(given: Iterable[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            is_mode = "mode" in known and name.replace("_", " ") in MODES
            cure = ' Give it as "mode".' if is_mode else did_you_mean(name, known)
            raise UsageError(f'There is no parameter "{name}".{cure}')


def flag(name: str, value: Any) -> bool:
    if (text := str(value).lower()) not in ("true", "false"):
        raise UsageError(f'"{name}" must be true or false, not "{value}".')
    return text == "true"


def count(name: str, value: Any) -> int | None:
    if str(value) in ("None", ""):
        return None
    if not str(value).isdecimal() or not int(value):
        raise UsageError(f'"{name}" must be a whole number above 0, not "{value}".')
    return int(value)


def pool_sizes(given: dict[str, Any]) -> dict[str, Any]:
    """Those that are given."""
    return {name: number for name in POOL_SIZES if (number := count(name, given.get(name)))}
