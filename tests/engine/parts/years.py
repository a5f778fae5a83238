"""A table of orders for each year, in SQL that every source takes."""

ORDERS = '<collection name="orders" table="orders_*" {}/>'


def add_year(world, year, ids, prefix="orders_"):
    rows = ", ".join(f"({n}, 'n{n}')" for n in ids)
    world.sql(
        f"CREATE TABLE {prefix}{year} (id INT PRIMARY KEY, note VARCHAR(20)); INSERT INTO {prefix}{year} VALUES {rows}"
    )


def two_years(world, count=3, attributes=""):
    add_year(world, 2023, range(1, count + 1))
    add_year(world, 2024, range(1001, 1001 + count))
    world.map(ORDERS.format(attributes))


def ids(world, collection="orders"):
    return [each["_id"] for each in world.db[collection].find().sort("_id")]


def by_name(outcome, field):
    return {each["name"]: each[field] for each in outcome.json["collections"]}
