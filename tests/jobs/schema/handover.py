"""Write a world's schemas, and hold its documents to them."""

import csv
import json
from pathlib import Path

from jsonschema import Draft7Validator

from tests.world import LOOSE, cli


class Handover:
    def __init__(self, world):
        self.world = world
        outcome = cli("schema", world.path, "--source", world.source.url, "-o", world.folder / "model", "--json")
        assert outcome.status == 0, outcome.text
        self.paths = outcome.json["collections"]
        self.validators, self.schemas = (
            {name: json.loads(Path(own[kind]).read_text()) for name, own in self.paths.items()}
            for kind in ("validator", "schema")
        )
        with open(outcome.json["columns"], encoding="utf-8-sig", newline="") as file:
            self.columns = list(csv.DictReader(file))

    def enforced(self):
        """Creates each collection with its validator."""
        for name, validator in self.validators.items():
            self.world.db.create_collection(name, validator=validator)
        return self

    def assert_all_pass(self):
        for name, validator in self.validators.items():
            collection = self.world.db.get_collection(name, LOOSE)
            assert list(collection.find({"$nor": [validator]})) == [], validator
            Draft7Validator.check_schema(self.schemas[name])
            for document in collection.find():
                Draft7Validator(self.schemas[name]).validate(json.loads(json.dumps(document, default=str)))

    def types(self, name):
        """Each path of the validator, with its types. "?" marks a field that may be absent."""
        return dict(_types(self.validators[name]["$jsonSchema"], ""))

    def refuses(self, name, document):
        query = [{"$documents": {"$literal": [document]}}, {"$match": self.validators[name]}]
        return not list(self.world.db.aggregate(query))


def _types(schema, path, is_required=True):
    listed = schema.get("bsonType", "any")
    if (path and listed != "object") or not is_required:
        yield path, " ".join([listed] if isinstance(listed, str) else listed) + ("" if is_required else "?")
    if "items" in schema:
        yield from _types(schema["items"], f"{path}[]")
    if "additionalProperties" in schema:
        yield from _types(schema["additionalProperties"], f"{path}.*")
    for record in schema.get("anyOf", [schema]):
        for name, inner in record.get("properties", {}).items():
            yield from _types(inner, f"{path}.{name}".lstrip("."), name in record.get("required", ()))
