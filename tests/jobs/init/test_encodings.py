"""`init` on latin1 columns that hold UTF-8."""

from xml.etree import ElementTree

from tests.init_output import assert_every_row_lands, indexes, init


def stored(*values):
    """A text is stored as UTF-8, and bytes as they are."""
    return ", ".join(f"_latin1 x'{(each if isinstance(each, bytes) else each.encode()).hex()}'" for each in values)


def encodings(world):
    fields = ElementTree.parse(world.path).iterfind(".//field[@encoding]")
    return {field.get("name"): field.get("encoding") for field in fields}


def test_the_share_of_utf8_decides(each_world):
    cafe, naive, chance = "café".encode("cp1252"), "naïve".encode("cp1252"), "groß…".encode("cp1252")
    each_world.sql(
        f"""CREATE TABLE t (id INT PRIMARY KEY, `a.ll` VARCHAR(9) UNIQUE, half VARCHAR(9) UNIQUE, few TEXT, honest TEXT,
            chance TEXT) CHARSET latin1 COLLATE latin1_bin;
        INSERT INTO t VALUES (1, {stored("Zoë", "café", "Zoë", cafe, chance)}),
            (2, {stored("张三", cafe, cafe, naive, "a")}), (3, {stored("mać", "a", naive, "a", "a")})"""
    )
    init(each_world)
    assert encodings(each_world) == {"a_ll": "utf-8", "half": "utf-8, latin1"}
    assert each_world.path.read_text().count("Warning: ") == 1 and "Warning: few" in each_world.path.read_text()
    assert indexes(each_world.path) == {"t": ["a_ll!", "half"]}
    assert_every_row_lands(each_world.run())
    assert [tuple(document.values())[2:] for document in each_world.db.t.find().sort("_id")] == [
        ("Zoë", "café", "ZoÃ«", "café", "groß…"),
        ("张三", "café", "café", "naïve", "a"),
        ("mać", "a", "naïve", "a", "a"),
    ]


def test_late_rows_long_values_copies_and_references(world, monkeypatch):
    monkeypatch.setattr("airflow_rdb2mongo.jobs.init.profiler.TEXT_ROWS", 20)
    world.numbers(50)
    world.sql(
        f"""CREATE TABLE country (code VARCHAR(9) PRIMARY KEY, name VARCHAR(20)) CHARSET latin1;
        CREATE TABLE customer (id INT PRIMARY KEY, code VARCHAR(9), story TEXT,
            FOREIGN KEY (code) REFERENCES country (code)) CHARSET latin1;
        INSERT INTO country VALUES ({stored("Ö", "Österreich")});
        INSERT INTO customer SELECT n, {stored("Ö")}, IF(n = 50, {stored("张" * 2000)}, 'a') FROM numbers"""
    )
    init(world)
    assert encodings(world) == {"name": "utf-8", "story": "utf-8, latin1"}
    assert_every_row_lands(world.run())
    last = world.db.customer.find_one(50)
    assert (last["story"], last["country"]["name"]) == ("张" * 2000, "Österreich")
    assert world.db.country.find_one(last["code"])["name"] == "Österreich"
