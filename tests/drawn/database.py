"""A tree of tables under `t`, which may come in parts, and a small one under `r` for references to point at."""

from tests.random_world import COLUMNS, KEYS, LOOSE, POSTGRES, RandomTable

UUIDS = [f"'{n:x}{n:x}abcdef-0000-4000-8000-00000000000{n:x}'" for n in range(12)]
PARTS = ("a", "b2")
# Stands for the name of the world's database, which is not known when the tables are drawn.
HOME = "HOME"


class Table(RandomTable):
    """It also has a flag for conditions, a label for a pivot's key, and `refers_to`, whose key `pointer` holds."""

    kinds = COLUMNS | {
        "TINYINT(1)": (["0", "0", "1", "1", "1", "1", "1", "2"], []),
        "VARCHAR(8)": (
            ["'a'", "'a'", "'A'", "'a '", "'b'", "'b'", "'中'", "'_id'", "''", "'$x'", "'x.y'"],
            [("", ""), ('clean="trim lower"', ""), ("", '<check required="true" else="default" default="none"/>')],
        ),
        "POINT": (["POINT(1, 2)", "POINT(-70.5, 40.25)"], []),
    }
    keys = KEYS | {"VARCHAR(36)": (UUIDS, [UUIDS[1].upper()])}
    postgres_types = POSTGRES | {
        "TINYINT(1)": ("BOOLEAN", ["true", "true", "false"]),
        "POINT": ("JSONB", ["""'{"type": "Point", "coordinates": [1.5, 2.5]}'"""]),
        "VARCHAR(36)": ("VARCHAR(36) COLLATE loose", None),
    }

    def __init__(self, *arguments, **named):
        super().__init__(*arguments, **named)
        label = f"{self.name}_HTTPLabel"
        self.flag, self.label = f"{self.name}_flag", label.lower() if self.types else label
        self.pointer, self.refers_to = f"{self.name}_ref", None
        self.columns |= {self.flag: "TINYINT(1)", self.label: "VARCHAR(8)"}
        self.pattern, self.action = self.name, None

    def fill(self, table):
        """Seldom empty: an empty table hides all that is under it."""
        return self.write(table, self.rng.sample(self.keys[self.key][0], self.rng.choice([0, 6, *[9, 10, 10] * 4])))

    def names(self):
        return [self.pattern.replace("*", part) for part in PARTS] if "*" in self.pattern else [self.name]


class Database:
    """With `followed`, the root tables have keys, as sync needs."""

    def __init__(self, rng, postgres, followed):
        self.rng, self.postgres, self.followed = rng, postgres, followed
        self.parts = rng.choice([None, None, None, "{}_p*", HOME + "_*.{}"])
        self.root = Table(rng, "t", 0, postgres=postgres, keyed=followed or bool(self.parts))
        self.referred = Table(rng, "r", 2, postgres=postgres, keyed=True)
        self.tables = {table.name: table for top in (self.root, self.referred) for table in top.walk()}
        if self.root.keyed:
            self.root.columns |= {"t_place": "POINT", "t_seen": "DATETIME(6)"}
        for table in self.root.walk():
            parent = table.parent
            in_parts = not parent or ("*" in parent.pattern and rng.random() < (0.4 if table.lookup else 0.75))
            if self.parts and in_parts:
                table.pattern = self.parts.format(table.name)
            if parent and not table.lookup and len(table.names()) == len(parent.names()) and rng.random() < 0.4:
                table.action = rng.choice(["CASCADE", "SET NULL"])
            if rng.random() < 0.3:
                # A collection of orphans that is not in parts cannot refer to one that is.
                may_refer_to_root = self.root.keyed and (in_parts or not self.parts)
                table.refers_to = self.root if may_refer_to_root and rng.random() < 0.3 else self.referred
                table.pointers[table.pointer] = table.refers_to.key

    def load_into(self, world):
        script = LOOSE if self.postgres else ""
        if self.parts and HOME in self.parts:
            for part in PARTS:
                world.add_home(f"{world.name}_{part}")
        for table in self.tables.values():
            for number, name in enumerate(table.names()):
                script += table.create(name)
                if table.action:
                    script += (
                        f"ALTER TABLE {name} ADD FOREIGN KEY (parent) REFERENCES {table.parent.names()[number]} (id)"
                        f" ON DELETE {table.action} ON UPDATE CASCADE;"
                    )
                script += self.unchecked(table.fill(name))
        self.run(world, script)

    def run(self, world, script):
        world.sql(script.replace(HOME, world.name))

    def unchecked(self, script):
        """As old data often is: it may have orphans in spite of a foreign key."""
        if self.postgres:
            return f"SET session_replication_role = replica; {script} SET session_replication_role = origin;"
        return f"SET foreign_key_checks = 0; {script} SET foreign_key_checks = 1;"

    def churn(self, table):
        """SQL that deletes some rows of a table, and writes most others."""
        name = self.rng.choice(table.names())
        return table.thin_out(name) + self.unchecked(table.fill(name))

    def nudge(self, table):
        """SQL that changes a row or two, so that few documents are rebuilt, and one that sync misses stays wrong."""
        rng, name = self.rng, self.rng.choice(table.names())
        key, other = rng.sample(table.keys[table.key][0][:7], 2)
        column = rng.choice([*table.columns, table.flag, table.label, *table.pointers, *table.pointers])
        rekey = f"UPDATE {name} SET id = {other} WHERE id = {key}"
        if table.action:  # The server would refuse to give an orphan another key.
            rekey += f" AND parent IN (SELECT id FROM {table.parent.names()[table.names().index(name)]})"
        return rng.choice(
            [
                *[self.unchecked(f"UPDATE {name} SET {column} = {table.cell(column)} WHERE id = {key};")] * 2,
                self.unchecked(table.write(name, [key])),
                f"DELETE FROM {name} WHERE id = {key};",
                f"DELETE FROM {name} WHERE id = {other}; {rekey};",
            ]
        )
