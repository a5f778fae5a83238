"""A document's form as MongoDB's validator, and as standard JSON Schema.

Both allow fields that they do not list, so that a new column, or a field of the application's own, refuses no write.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from airflow_rdb2mongo.jobs.schema.forms import BYTES, Form, Record
from airflow_rdb2mongo.report.text import printable

Schema: TypeAlias = dict[str, Any]

# JSON has fewer types than BSON. These are the usual spellings, which generators know.
_AS_JSON: dict[str, Schema] = {
    "int": {"type": "integer"},
    "long": {"type": "integer"},
    "double": {"type": "number"},
    "decimal": {"type": "string", "format": "decimal"},
    "bool": {"type": "boolean"},
    "string": {"type": "string"},
    "date": {"type": "string", "format": "date-time"},
    "binData": {"type": "string", "format": "binary"},
    "uuid": {"type": "string", "format": "uuid"},
    "objectId": {"type": "string", "format": "objectid"},
    "null": {"type": "null"},
}


def validator(name: str, form: Form) -> Schema:
    return {"$jsonSchema": {"title": name, **_for_mongo(form)}}


def json_schema(name: str, form: Form) -> Schema:
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": name, **_for_json(form)}


def _for_mongo(form: Form) -> Schema:
    """A keyword for arrays or objects passes over other types, so only several records need `anyOf`."""
    schema = _description(form)
    if form.is_any:
        return schema
    types = list(dict.fromkeys("binData" if name == "uuid" else name for name in form.bson_types))
    schema["bsonType"] = types[0] if len(types) == 1 else types
    if form.items:
        schema["items"] = _for_mongo(form.items)
    records = [_keywords(record, _for_mongo) for record in form.records]
    return schema | ({"anyOf": records} if len(records) > 1 else next(iter(records), {}))


def _for_json(form: Form) -> Schema:
    if form.is_any:
        return _description(form)
    # Nearly any text can turn out to be bytes. JSON has a string for both, and code is plainer with one type.
    scalars = (form.without(BYTES) if "string" in form.types else form).scalars
    choices: list[Schema] = [{"type": "object", **_keywords(record, _for_json)} for record in form.records]
    choices += [{"type": "array", "items": _for_json(form.items)}] if form.items else []
    for name in scalars:
        if _AS_JSON[name] not in choices:
            choices.append(_AS_JSON[name])
    return _description(form) | (choices[0] if len(choices) == 1 else {"anyOf": choices})


def _keywords(record: Record, render: Callable[[Form], Schema]) -> Schema:
    keywords = {
        "required": [name for name, form in record.fields.items() if not form.is_optional],
        "properties": {name: render(form) for name, form in record.fields.items()},
        "additionalProperties": record.others and render(record.others),
    }
    return {keyword: value for keyword, value in keywords.items() if value}  # MongoDB refuses an empty `required`.


def _description(form: Form) -> Schema:
    said = (f"{each.table}.{each.column}" + (f" ({each.how})" if each.how else "") for each in form.origins)
    return {"description": printable(", ".join(dict.fromkeys(said)))} if form.origins else {}
