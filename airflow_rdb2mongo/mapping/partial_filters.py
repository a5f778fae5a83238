"""The filter of a partial index: extended JSON, with the operators that MongoDB allows there."""

import json
from collections.abc import Iterator
from typing import Any, TypeAlias

import bson
from bson import Regex, json_util
from bson.errors import BSONError

from airflow_rdb2mongo.errors import did_you_mean

Filter: TypeAlias = dict[str, Any]

_OPERATORS = ("$eq", "$gt", "$gte", "$lt", "$lte", "$in", "$exists", "$type", "$geoWithin", "$geoIntersects")
TYPE_NUMBERS = {
    "double": (1,),
    "string": (2,),
    "object": (3,),
    "array": (4,),
    "binData": (5,),
    "objectId": (7,),
    "bool": (8,),
    "date": (9,),
    "null": (10,),
    "int": (16,),
    "long": (18,),
    "decimal": (19,),
    "number": (1, 16, 18, 19),
}
_EXAMPLE = """partial='{"state": "open"}'"""


class FilterError(Exception):
    """Its text follows `partial=` in a message."""


def parse_filter(text: str) -> bytes:
    """As BSON, with its conditions sorted: their order makes no other index."""
    try:
        json.loads(text, object_pairs_hook=_refuse_repeated_keys)
        return bson.encode(_checked(json_util.loads(text)))
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, BSONError) as error:
        raise FilterError(f"is not valid extended JSON ({error}). Write it as {_EXAMPLE}.") from None


def operators(test: Any) -> Filter:
    """Of one field's test, where a bare value stands for `$eq`."""
    return test if _has_operators(test) else {"$eq": test}


def type_numbers(operand: Any) -> Iterator[int]:
    for each in operand if isinstance(operand, list) else [operand]:
        yield from TYPE_NUMBERS.get(each, ()) if isinstance(each, str) else [each]


def _has_operators(test: Any) -> bool:
    return isinstance(test, dict) and any(name.startswith("$") for name in test)


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> None:
    names = [name for name, _ in pairs]
    for name in (name for name in names if names.count(name) > 1):
        raise FilterError(f'has "{name}" twice in one object. Put its conditions together, or use $and.')


def _checked(conditions: Any) -> Filter:
    if not (isinstance(conditions, dict) and conditions):
        raise FilterError(f"needs an object with a condition in it. Write it as {_EXAMPLE}.")
    checked: Filter = {}
    for name, test in sorted(conditions.items()):
        if name in ("$and", "$or"):
            if not (isinstance(test, list) and test):
                raise FilterError(f"needs a list of conditions after {name}.")
            checked[name] = list(map(_checked, test))
        elif name.startswith("$"):
            raise FilterError(f"cannot use {name}: MongoDB joins a partial index's conditions by $and and $or only.")
        else:
            for operator, operand in operators(test).items():
                _check_operator(operator, operand)
            checked[name] = dict(sorted(test.items())) if _has_operators(test) else test
    return checked


def _check_operator(operator: str, operand: Any) -> None:
    listed = operand if isinstance(operand, list) else [operand]
    if any(isinstance(each, Regex) for each in listed):
        raise FilterError("cannot use a regular expression. List the values with $in, or give a range.")
    if operator not in _OPERATORS:
        raise FilterError(f"cannot use {operator}: MongoDB allows only {', '.join(_OPERATORS)} in a partial index.")
    if operator == "$exists" and operand not in (True, 1):
        raise FilterError('allows only "$exists": true. For a field that is null or absent, write {"field": null}.')
    if operator == "$in" and not isinstance(operand, list):
        raise FilterError("needs a list of values after $in.")
    for each in listed if operator == "$type" else ():
        if not (each in TYPE_NUMBERS if isinstance(each, str) else (each,) in TYPE_NUMBERS.values()):
            cure = did_you_mean(str(each), TYPE_NUMBERS) or f" Use one of {', '.join(TYPE_NUMBERS)}."
            raise FilterError(f'names the $type "{each}", which no migrated value has.{cure}')
