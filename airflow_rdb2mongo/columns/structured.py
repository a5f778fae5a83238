"""JSON and geometry, one value at a time. Each function gives None where BSON cannot hold the value exactly."""

import json
from decimal import Decimal, DecimalException
from typing import Any

from bson.decimal128 import Decimal128
from bson.errors import InvalidDocument

from airflow_rdb2mongo.columns.cells import tagged

# MongoDB's documented limit on nesting.
_MAX_DEPTH = 100


def from_json(text: str | bytes) -> bytes | None:
    try:
        text = text.decode() if isinstance(text, bytes) else text
        value = _JSON.decode(text)
        if text.count("[") + text.count("{") > _MAX_DEPTH and _depth(value) > _MAX_DEPTH:
            return None
        return tagged(value)
    except (ValueError, DecimalException, InvalidDocument, RecursionError):
        return None


def _integer(text: str) -> int | Decimal128:
    number = int(text)
    return number if -(2**63) <= number < 2**63 else Decimal128(text)


def _fraction(text: str) -> float | Decimal128:
    number = float(text)
    return number if repr(number) == text or Decimal(repr(number)) == Decimal(text) else Decimal128(text)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is repeated")
    return members


def _constant(text: str) -> None:
    raise ValueError(f"{text} is not JSON")


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


_JSON = json.JSONDecoder(parse_int=_integer, parse_float=_fraction, parse_constant=_constant, object_pairs_hook=_object)


def from_geometry(stored: bytes) -> bytes | None:
    """A 4-byte SRID and WKB, as GeoJSON. MySQL stores longitude first, whatever the SRID's own axis order."""
    import shapely

    shape = shapely.from_wkb(stored[4:], on_invalid="ignore")
    if shape is None:
        return None
    srid = int.from_bytes(stored[:4], "little")
    return tagged({**shape.__geo_interface__, **({} if srid in (0, 4326) else {"srid": srid})})
