"""The legacy traps, Sakila, Chinook, Pagila and Northwind, from the folder that RDB2MONGO_TEST_DATA names."""

import datetime as dt
import json
import struct
from decimal import Decimal

import bson
import pytest
from bson import Decimal128, Int64

from tests.init_output import assert_every_row_lands, indexes, init, migrate_unedited, nested
from tests.oracle import values
from tests.world import load_script


@pytest.fixture(scope="session")
def legacy(each_source, public_data):
    load_script(each_source, (public_data / "legacy" / "legacy.sql").read_bytes())
    return json.loads((public_data / "legacy" / "legacy.expected.json").read_text())


def json_integer(text):
    return int(text) if int(text) < 2**63 else Decimal128(text)


def expected_cell(column, text):
    kind, declared = column["kind"], column["type"]
    if text is None or kind in ("text", "enum", "time"):
        return text
    if declared == "BIT(1)":
        return text == "1"
    if kind in ("int", "bit"):
        wide = declared.startswith(("BIGINT", "BIT", "INT UNSIGNED", "INT(6) ZEROFILL"))  # ZEROFILL implies UNSIGNED
        return Decimal128(text) if int(text) >= 2**63 else Int64(text) if wide else int(text)
    if kind == "geometry":
        srid, _, _, x, y = struct.unpack("<IBIdd", bytes.fromhex(text))
        return {"type": "Point", "coordinates": [x, y], **({"srid": srid} if srid else {})}
    if kind == "json":
        return text if "\\u0000" in text else json.loads(text, parse_int=json_integer)
    return {
        "decimal": lambda: values.storable(Decimal(text)),
        "float32": lambda: values.shortest(float(text)),
        "float64": lambda: float(text),
        "temporal": lambda: values.storable(values.moment(text, dt.UTC)),
        "instant": lambda: values.storable(values.moment(text, dt.UTC)),
        "set": lambda: text.split(",") if text else [],
        "bytes": lambda: bytes.fromhex(text),
        "unmappable": lambda: bytes.fromhex(text),
    }[kind]()


def keys_sorted(value):
    """MySQL reorders the keys of JSON."""
    if isinstance(value, dict):
        return {key: keys_sorted(value[key]) for key in sorted(value)}
    return [keys_sorted(item) for item in value] if isinstance(value, list) else value


def test_every_legacy_cell(each_world, legacy):
    each_world.map("".join(f'<collection table="{table}"/>' for table in legacy["columns"]), "legacy")
    accounts = each_world.run().accounts
    for table, columns in legacy["columns"].items():
        expected = []
        for row in range(len(next(iter(columns.values()))["values"])):
            expected.append(document := {"_id": row + 1, "id": row + 1})
            for name, column in columns.items():
                document[name] = value = expected_cell(column, column["values"][row])
                if isinstance(value, dt.datetime) and value.microsecond % 1000:
                    document[f"{name}_micros"] = value.microsecond % 1000
        if table == "t_json":
            stored = [keys_sorted(bson.decode(document)) for document in each_world.stored(table)]
            assert list(map(bson.encode, stored)) == [bson.encode(keys_sorted(document)) for document in expected]
        else:
            each_world.assert_holds(table, expected)
    assert accounts["t_text"]["corrected"] == {"gbk_unmapped: kept as bytes": 1}
    assert accounts["t_json"]["corrected"] == {"j_keys: kept as text": 1}
    assert accounts["t_real"]["corrected"] == {"dec38_0: kept as text": 1, "dec65_30: kept as text": 2}
    assert accounts["t_time"]["corrected"] == {
        "d_part: kept as text": 3,
        "d_zero: zero date made null": 1,
        "dt_zero: kept as text": 1,
        "dt_zero: zero date made null": 1,
        "ts_zero: zero date made null": 1,
    }


def test_legacy_names_and_hidden_columns(each_world, legacy):
    each_world.map('<collection table="odd names"/>', "legacy")
    lines = [
        line.split("ite " if "_id" in line else "Add ")[-1] for line in each_world.cli("run", status=2).err.splitlines()
    ]
    assert sorted(lines) == [
        '<field name="a_b" from="a.b"/>',
        '<field name="odd names_id" from="_id"/>',
        '<field name="price" from="$price"/>',
    ]
    each_world.map(
        f'<collection table="odd names">{"".join(lines)}</collection><collection table="t_hidden"/>', "legacy"
    )
    each_world.run()
    each_world.assert_matches_oracle()
    assert list(each_world.db["odd names"].find_one().values()) == [1, *legacy["queries"][0]["rows"][0]]
    assert each_world.db.t_hidden.find_one({"_id": 1})["secret"] == 77


@pytest.mark.parametrize("flags", [(), ("--chunk-rows", 1)])
def test_legacy_relations(each_world, legacy, flags):
    each_world.map(
        """<collection table="r_parent">
             <embed table="r_child" on="code">
               <embed table="r_grandchild" on="child_id=id"/><embed table="r_note" on="child_ref=id"/>
             </embed>
             <ref name="by_alt" table="r_child" on="alt"/>
             <embed table="r_empty" on="code"/>
           </collection>
           <collection table="r_staff">
             <embed name="boss" table="r_staff" on="id=boss_id">
               <embed name="boss" table="r_staff" on="id=boss_id"/>
             </embed>
             <ref name="reports" table="r_staff" on="boss_id=id"/>
           </collection>""",
        "legacy",
    )
    each_world.assert_matches_oracle(each_world.run(*flags))
    parents = list(each_world.db.r_parent.find().sort("_id"))
    by_code, by_alt, _, grandchildren, notes = (query["rows"] for query in legacy["queries"][2:7])
    assert [[p["code"], c["id"]] for p in parents for c in p["r_child"] or [{"id": None}]] == by_code
    assert [[p["code"], child] for p in parents for child in p["by_alt"]] == by_alt
    children = [child for parent in parents for child in parent["r_child"]]
    assert [[c["id"], g["line"]] for c in children for g in c["r_grandchild"]] == grandchildren[:-1]
    assert [[c["id"], n["id"]] for c in children for n in c["r_note"]] == notes
    assert sorted((row["path"], row["reason"], *row["key"].values()) for row in each_world.kept()) == [
        ("r_parent/by_alt", "no parent: alt is NULL", 6),
        ("r_parent/by_alt", 'orphan: its parent is not in "r_parent"', 5),
        ("r_parent/r_child", "no parent: code is NULL", 6),
        ("r_parent/r_child", 'orphan: its parent is not in "r_parent"', 5),
        ("r_parent/r_child/r_grandchild", "its parent was set aside", 5, 1),
        ("r_parent/r_child/r_note", 'orphan: its parent is not in "r_child"', 4),
    ]


@pytest.mark.slow
def test_legacy_keys_in_tiny_chunks(each_world, legacy):
    tables = ["composite", "varchar", "binary", "sparse", "unsigned", "enum", "micro", "none", "ctime"]
    each_world.map("".join(f'<collection table="k_{table}"/>' for table in tables), "legacy")
    outcome = each_world.run("--chunk-rows", 1)
    each_world.assert_matches_oracle(outcome)
    assert all(result["chunks"] >= 3 for result in outcome.json["collections"])
    assert not any(
        result["inserted"] + result["updated"] + result["deleted"] for result in each_world.run().json["collections"]
    )


def test_init_on_legacy(world, default_source, public_data):
    load_script(default_source, (public_data / "legacy" / "legacy.sql").read_bytes())
    init(world, database="legacy")
    outcome = world.run()
    assert_every_row_lands(outcome)
    assert len({account["table"] for account in outcome.accounts.values()}) == 23
    assert nested(world.path) == {"r_child": ["r_grandchild"]}


@pytest.mark.slow
def test_init_on_sakila(each_world, public_data):
    script = b"".join((public_data / "sakila" / f"sakila-mv-{part}.sql").read_bytes() for part in ("schema", "data"))
    load_script(each_world.source, script)
    assert migrate_unedited(each_world, "--idiomatic", database="sakila") == {
        "city": ["country"],
        "film": ["actors", "categories", "text", "language", "originalLanguage"],
        **{owner: ["address"] for owner in ("customer", "staff", "store")},
    }
    assert "rentalDate, inventoryId, customerId!" in indexes(each_world.path)["rental"]
    assert each_world.db.film.find_one({"$text": {"$search": "dinosaur academy"}, "_id": 1})
    each_world.sql("UPDATE sakila.address SET phone = '1' WHERE address_id = 5; DELETE FROM sakila.film_actor LIMIT 1")
    each_world.sync()
    assert each_world.db.customer.find_one(1)["address"]["phone"] == "1"


def test_init_on_chinook(each_world, public_data):
    load_script(each_world.source, (public_data / "chinook" / "Chinook_MySql.sql").read_bytes())
    assert migrate_unedited(each_world, database="Chinook") == {
        "Invoice": ["InvoiceLine"],
        "Track": ["PlaylistIds[]", "MediaType", "Genre"],
    }


@pytest.mark.parametrize(
    ("dumps", "expected"),
    [
        (
            ["chinook/Chinook_PostgreSql.sql"],
            {"invoice": ["invoice_line"], "track": ["playlist_ids[]", "media_type", "genre"]},
        ),
        (
            ["northwind_pg/northwind.sql"],
            {
                "customers": ["customer_type_ids[]"],
                "employees": ["territory_ids[]"],
                "orders": ["order_details", "shippers"],
                "products": ["categories"],
                "territories": ["region"],
            },
        ),
        pytest.param(
            ["pagila/pagila-schema.sql", "pagila/pagila-data.sql"],
            {
                "city": ["country"],
                "customer": ["address"],
                "film": ["film_actor", "film_category", "language", "original_language"],
            },
            marks=pytest.mark.slow,
        ),
    ],
    ids=["chinook", "northwind", "pagila"],
)
def test_init_on_postgres(pg_world, public_data, dumps, expected):
    for dump in dumps:
        pg_world.load(public_data / dump)
    assert migrate_unedited(pg_world) == expected
