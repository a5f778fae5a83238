"""Running `init`, and reading the model out of the mapping that it wrote."""

from collections import Counter
from xml.etree import ElementTree

from tests.world import cli


def init(world, *flags, database=None, status=0):
    source = f"{world.source.url}/{database or world.name}"
    target = [] if "--target" in flags else ["--target", f"{world.mongo.url.rstrip('/')}/{world.name}"]
    outcome = cli("init", "--source", source, "-o", world.path, *target, *flags)
    assert outcome.status == status, outcome.text
    return outcome


def model(path):
    """Each collection, with the dotted names of what it holds. An array of keys ends in []."""

    def held(node):
        for child in node:
            if child.tag in ("embed", "ref"):
                yield child.get("name") + "[]" * (child.tag == "ref")
                yield from (f"{child.get('name')}.{name}" for name in held(child))

    return {node.get("name"): list(held(node)) for node in ElementTree.parse(path).findall("collection")}


def nested(path):
    """Only the collections that hold something, and none of those for orphans."""
    return {name: held for name, held in model(path).items() if held and not name.endswith("_orphans")}


def indexes(path):
    """A unique one ends in !."""
    return {
        node.get("name"): [index.get("keys") + "!" * ("unique" in index.attrib) for index in node.findall("index")]
        for node in ElementTree.parse(path).findall("collection")
    }


def assert_every_row_lands(outcome):
    """In one node of its table, or shared between its parents' collection and that for orphans."""
    assert all(collection["verified"] for collection in outcome.json["collections"])
    accounts, orphans, most = outcome.accounts, Counter(), Counter()
    for path, account in accounts.items():
        assert not account["set_aside"]
        if "_orphans" in path:
            orphans[account["table"]] += account["migrated"]
        else:
            most[account["table"]] = max(most[account["table"]], account["migrated"])
    assert {a["table"]: a["source_rows"] for a in accounts.values()} == {t: most[t] + orphans[t] for t in most}
