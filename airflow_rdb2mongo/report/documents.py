"""Show a MongoDB document as JSON."""

import json
from typing import Any

import bson
from bson import json_util

from airflow_rdb2mongo.columns.bson_bytes import ANY_DATE
from airflow_rdb2mongo.report.text import printable

_WIDTH = 116


def to_json(document: bytes | dict[str, Any]) -> Any:
    """Relaxed extended JSON."""
    return json.loads(json_util.dumps(bson.decode(document, ANY_DATE) if isinstance(document, bytes) else document))


def pretty(value: Any, indent: str = "") -> str:
    """JSON with whatever fits on one line kept on it."""
    line = printable(json.dumps(value, ensure_ascii=False))
    if len(indent + line) <= _WIDTH or not value or not isinstance(value, dict | list):
        return line
    inner = indent + "  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + pretty(item, inner) for item in value) + f"\n{indent}]"
    return (
        "{\n"
        + ",\n".join(f"{inner}{pretty(name)}: {pretty(item, inner)}" for name, item in value.items())
        + f"\n{indent}}}"
    )
