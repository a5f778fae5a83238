"""A chunk's phase outputs as named arrays, the form in which staging files hold them.

Arrays are stored as they are. All around them goes into one outline in JSON, which can name no class but those of
`outputs`: unlike a pickle, a staged file cannot run code.
"""

import json
from collections.abc import Iterable
from dataclasses import is_dataclass
from enum import Enum
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.chunks import outputs
from airflow_rdb2mongo.chunks.chunk import Chunk, Span
from airflow_rdb2mongo.columns.fragments import TEXT
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.rules.verdict import Action

OUTPUTS = ("reading", "extracted", "validated", "after_clean", "after_nest")
_OUTLINE = "outline"
_CLASSES: dict[str, Any] = {name: each for name, each in vars(outputs).items() if is_dataclass(each)}
_CLASSES |= {"Action": Action, "list": list, "tuple": tuple, "dict": dict}


def to_arrays(chunk: Chunk, names: Iterable[str] = OUTPUTS) -> NamedArrays:
    """Those of the named outputs that are not empty."""
    named: NamedArrays = {}
    for name in names:
        if value := getattr(chunk, name):
            arrays: list[pa.Array] = []
            named[name, _OUTLINE] = pa.array([json.dumps(_outline(value, arrays))], TEXT)
            named |= {(name, str(number)): array for number, array in enumerate(arrays)}
    return named


def from_arrays(collection: Collection, span: Span, named: NamedArrays) -> Chunk | None:
    """None for arrays that `to_arrays` did not make, such as those that an earlier release staged."""

    def restore(name: str, outline: Any) -> Any:
        match outline:
            case ["arrow", number]:
                return named[name, number]
            case ["numpy", number]:
                return named[name, number].to_numpy()
            case [kind, dict(fields)]:
                return _CLASSES[kind](**{field: restore(name, part) for field, part in fields.items()})
            case [kind, list(items)]:
                return _CLASSES[kind](restore(name, item) for item in items)
            case [kind, value]:
                return _CLASSES[kind](value)
        return outline

    present = [name for name in OUTPUTS if (name, _OUTLINE) in named]
    found = {name: restore(name, json.loads(named[name, _OUTLINE][0].as_py())) for name in present}
    return Chunk(collection, span, **found) if "reading" in found else None


def size_in_bytes(chunk: Chunk) -> int:
    return sum(array.nbytes for (_, part), array in to_arrays(chunk).items() if part != _OUTLINE)


def _outline(value: Any, arrays: list[pa.Array]) -> Any:
    """A plain value as itself, and any other as its kind and contents. Arrays are added to `arrays`."""
    kind = type(value).__name__
    if isinstance(value, pa.Array | np.ndarray):
        is_numpy = isinstance(value, np.ndarray)
        arrays.append(pa.array(value) if is_numpy else value)
        return ["numpy" if is_numpy else "arrow", str(len(arrays) - 1)]
    if is_dataclass(value):
        return [kind, {field: _outline(part, arrays) for field, part in vars(value).items()}]
    if isinstance(value, list | tuple | dict):
        return [kind, [_outline(item, arrays) for item in (value.items() if isinstance(value, dict) else value)]]
    return [kind, value.value] if isinstance(value, Enum) else value
