"""From the mapping's file to one tree of nodes for each collection, part and `orphans`."""

import re
from copy import deepcopy
from xml.etree import ElementTree

from tests.oracle import account, documents, values
from tests.oracle.naming import listed
from tests.oracle.nodes import Node
from tests.oracle.outcomes import MIGRATED
from tests.oracle.postgres import PostgresDatabase
from tests.oracle.tables import Database

DEFAULTS = {"nulls": "keep", "names": "keep", "booleans": "false", "precision": "us", "repeat-keys": "true"}
OF_ORPHANS = ("table", "where", "columns", "of-part")


def migrate(server, path, object_id=None):
    """Each collection's documents, without `_id` where that is an ObjectId, and each path's count of each outcome.

    The hash in an ObjectId is not specified. So a reference to one asks `object_id(collection, key fields)`.
    """
    migration = Migration(server, ElementTree.parse(path).getroot(), object_id)
    expected = {root.name: [] for root in migration.roots}
    for root in migration.roots:
        expected[root.name] += [documents.document(root, row) for row in root.rows if root.outcome(row) == MIGRATED]
    accounts = account.count(migration.roots)
    migration.database.connection.close()
    return expected, accounts


class Migration:
    def __init__(self, server, mapping, object_id):
        source, self.object_id = mapping.find("sdb"), object_id
        if server.flavour == "postgresql":
            self.database = PostgresDatabase(server, source.text.strip(), source.get("schema", "public"))
        else:
            self.database = Database(server, source.text.strip())
        self.zone = values.zone(source.get("timezone", "UTC"))
        settings = {name: mapping.get(name, default) for name, default in DEFAULTS.items()}
        self.roots = []
        for written in mapping.findall("collection"):
            for twins in self.add([Node(self, element, None, settings) for element in self.parts(written)]):
                if twins[0].element.get("orphans"):
                    self.add([self.orphans_of(embed) for embed in (twins if twins[0].is_of_part else twins[:1])])

    def add(self, parts):
        """Gives, for each table in the collection, its nodes in all the parts."""
        self.roots += parts
        places = list(zip(*(root.walk() for root in parts), strict=True))
        for twins in places:
            for node in twins:
                node.twins = twins
        return places

    def parts(self, collection):
        """The collection as it would be written for each table that its `*` matches."""
        if "*" not in collection.get("table"):
            yield collection
            return
        pattern = "(.+)".join(map(re.escape, collection.get("table").split("*")))
        for table in self.database.tables(qualified="." in collection.get("table")):
            if match := re.fullmatch(pattern, table):
                part = deepcopy(collection)
                part.set("part", match[1])
                for element in part.iter():
                    if "*" in element.get("table", ""):
                        element.set("of-part", "true")
                        element.set("table", element.get("table").replace("*", match[1]))
                yield part

    def orphans_of(self, embed):
        element = deepcopy(embed.element)
        element.tag = "collection"
        element.attrib = {name: text for name, text in element.items() if name in OF_ORPHANS}
        element.set("name", embed.element.get("orphans"))
        if embed.is_of_part or not embed.top().is_of_part:
            element.set("part", embed.part)
        if embed.key and element.get("part") and "_part" in listed(embed.top().element.get("id")):
            element.set("id", ", ".join(["_part", *embed.key]))
        if element.get("columns"):
            element.set("columns", ", ".join([element.get("columns"), *(own for own, _ in embed.pairs)]))
        return Node(self, element, None, embed.settings, orphans_of=embed)
