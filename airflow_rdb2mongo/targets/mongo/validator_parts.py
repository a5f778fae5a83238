"""A validator taken apart into smaller queries, each about as few fields as it can be."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from airflow_rdb2mongo.columns import bson_bytes
from airflow_rdb2mongo.columns.encoder import ARRAY, DOCUMENT

Query: TypeAlias = dict[str, Any]

# Of the fields that a schema does not list. Keys inside JSON may be countless.
_MOST_UNLISTED = 50
_COMBINING = ("allOf", "anyOf", "oneOf")


@dataclass(frozen=True)
class Part:
    """Every valid document meets `query`. `fields` are dotted paths."""

    fields: tuple[str, ...]
    query: Query


def parts_of(query: Query, documents: Sequence[bytes]) -> Iterator[Part]:
    """The more exact come first. The documents give the names of fields that a schema does not allow."""
    for key, value in query.items():
        if key == "$and":
            for inner in value:
                yield from parts_of(inner, documents)
        elif key == "$jsonSchema":
            objects = [bytes([DOCUMENT]) + document for document in documents]
            for paths, schema in _schema_parts(value, objects):
                yield Part(tuple(".".join(path) for path in paths if path), {key: schema})
        elif key == "$expr" and isinstance(value, dict) and isinstance(value.get("$and"), list):
            for inner in value["$and"]:
                yield from parts_of({key: inner}, documents)
        elif key != "$comment":
            yield Part(tuple(dict.fromkeys(_in_query({key: value}))), {key: value})


def _schema_parts(schema: Query, values: Sequence[bytes]) -> Iterator[tuple[list[tuple[str, ...]], Query]]:
    """Paths, and a schema about them. `values` are what stands in the schema's place, as type byte and payload."""
    members: dict[str, list[bytes]] = {}
    for value in values:
        for name, member in bson_bytes.elements(value[1:]) if value[0] == DOCUMENT else ():
            members.setdefault(name, []).append(member)
    listed = schema.get("properties", {})
    for name in schema.get("required", ()):
        yield [(name,)], {"required": [name]}
    for name, inner in listed.items():
        for paths, part in _schema_parts(inner, members[name]) if name in members else ():
            yield [(name, *path) for path in paths], {"properties": {name: part}}
    if isinstance(schema.get("items"), dict):
        items = [item for value in values if value[0] == ARRAY for _, item in bson_bytes.elements(value[1:])]
        for paths, part in _schema_parts(schema["items"], items):
            yield paths, {"items": part}
    if "additionalProperties" in schema or "patternProperties" in schema:
        unlisted = [name for name in members if name not in listed]
        rules = {key: schema[key] for key in ("additionalProperties", "patternProperties") if key in schema}
        for name in unlisted if len(unlisted) <= _MOST_UNLISTED else ():
            yield [(name,)], rules | {"properties": {other: {} for other in members if other != name}}
    for inner in schema.get("allOf", ()):
        yield from _schema_parts(inner, values)
    for key in ("anyOf", "oneOf", "not", "dependencies"):
        if key in schema:
            named: list[tuple[str, ...]] = [(name,) for name in dict.fromkeys(_in_schema({key: schema[key]}))]
            yield named or [()], {key: schema[key]}
    yield [()], schema


def _in_schema(schema: Query) -> Iterator[str]:
    yield from schema.get("required", ())
    yield from schema.get("properties", ())
    for name, needed in schema.get("dependencies", {}).items():
        yield name
        yield from _in_schema(needed) if isinstance(needed, dict) else needed
    for key in _COMBINING:
        for inner in schema.get(key, ()):
            yield from _in_schema(inner)
    if "not" in schema:
        yield from _in_schema(schema["not"])


def _in_query(query: Query) -> Iterator[str]:
    for key, value in query.items():
        if key in ("$and", "$or", "$nor"):
            for inner in value:
                yield from _in_query(inner)
        elif key == "$jsonSchema":
            yield from _in_schema(value)
        elif key == "$expr":
            yield from _in_expression(value)
        elif not key.startswith("$"):
            yield key


def _in_expression(expression: Any) -> Iterator[str]:
    if isinstance(expression, str) and expression.startswith("$") and not expression.startswith("$$"):
        yield expression[1:]
    elif isinstance(expression, list):
        for inner in expression:
            yield from _in_expression(inner)
    elif isinstance(expression, dict) and "$literal" not in expression:
        yield from _in_expression(list(expression.values()))
