"""A drawn database, with a mapping for it."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from tests.drawn.database import HOME, Database
from tests.drawn.embeds import Embeds, draw_style, fields_of, keep

ID_TYPES = {"INT": ["string", "long", "decimal"], "BIGINT": ["string", "decimal"], "VARCHAR(36)": ["uuid"]}
# Each index, with the column that its field `indexed_N` is taken from. None stands for the label.
INDEXES = [
    ("t_place", {"keys": "{} 2dsphere"}),
    (None, {"keys": "{} text"}),
    (None, {"keys": "{} hashed"}),
    (None, {"keys": "{}", "ignore-case": "true"}),
    (None, {"keys": "{} desc", "ignore-case": "true", "locale": "fr"}),
    (None, {"keys": "{}", "partial": '{{"{}": "a"}}'}),
    ("t_seen", {"keys": "{}", "expire-after": "1d"}),
]


class Draw:
    def __init__(self, rng, postgres=False, followed=False):
        self.rng, self.database, self.etl = rng, Database(rng, postgres, followed), Element("ETL")
        draw_style(rng, self.etl, 0.4)
        tables = self.database.tables
        self.draw_root(self.collection(self.database.root))
        if self.etl.find(".//field[@refers='r']") is not None:
            self.draw_referred(self.collection(self.database.referred))
        for element in self.etl.iterfind(".//*[@table]"):
            table = tables[element.get("table")]
            if "*" in table.pattern:
                element.attrib = {"name": table.name} | element.attrib | {"table": table.pattern}
        used = {element.get("table") for element in self.etl.iter()}
        self.mapped = [table for table in tables.values() if table.pattern in used]

    def collection(self, table):
        element = ElementTree.fromstring(table.xml())
        Embeds(self.database).draw(element)
        if self.rng.random() < 0.3:
            element.set("clustered", "true")
        if table.keyed and table.key in ID_TYPES and "*" not in table.pattern and self.rng.random() < 0.5:
            element.set("id-type", self.rng.choice(ID_TYPES[table.key]))
        self.etl.append(element)
        return element

    def draw_root(self, element):
        rng, root = self.rng, self.database.root
        if not self.database.parts and rng.random() < 0.15:
            element.set("part", "east")
        if self.database.parts or element.get("part"):
            if root.keyed and not element.get("id-type"):
                element.set("id", rng.choice(["_part, id", "id, _part"]))
            if rng.random() < 0.5:
                SubElement(element, "field", {"name": "origin", "from": "_part"})
        for number, (column, attributes) in enumerate(INDEXES):
            column, name = column or root.label, f"indexed_{number}"
            if column in root.columns and rng.random() < 0.15:
                keep(element, column)
                SubElement(element, "field", {"name": name, "from": column})
                SubElement(element, "index", {key: text.format(name) for key, text in attributes.items()})

    def draw_referred(self, element):
        if self.rng.random() < 0.5:
            element.set("where", self.database.referred.flag)
        if not element.get("id-type") and not fields_of(element, "id") and self.rng.random() < 0.4:
            element.set("id", "objectid")
            keep(element, "id")

    def load_into(self, world):
        self.database.load_into(world)
        ElementTree.indent(self.etl)
        body = "".join(ElementTree.tostring(collection, "unicode") for collection in self.etl)
        settings = " ".join(f'{name}="{value}"' for name, value in self.etl.items())
        world.map(body.replace(HOME, world.name), sdb='timezone="America/New_York"', etl=settings)

    def churn(self, world, tables=None):
        self.database.run(world, "".join(map(self.database.churn, tables or self.mapped)))

    def nudge(self, world, table):
        self.database.run(world, self.database.nudge(table))

    def assert_indexed(self, world):
        for element in self.etl:
            collection = world.db[element.get("name", element.get("table"))]
            assert ("clusteredIndex" in collection.options()) == bool(element.get("clustered"))
            built = {name: index for index in collection.list_indexes() for name in index.get("weights", index["key"])}
            for index in element.findall("index"):
                name, _, kind = index.get("keys").partition(" ")
                assert ({"": 1, "desc": -1}.get(kind, kind)) in built[name]["key"].values()
                assert ("partialFilterExpression" in built[name]) == bool(index.get("partial"))
                assert (built[name].get("collation", {}).get("strength") == 2) == bool(index.get("ignore-case"))
