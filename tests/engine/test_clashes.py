"""Unique indexes and repeated ids: no document is deleted for them, no index dropped, and none goes unnoticed."""

import pytest

from airflow_rdb2mongo.engine.reconciler import swaps
from airflow_rdb2mongo.jobs.sync import rescan
from tests.variants import slow_except


@pytest.fixture(params=["run", "sync"])
def apply(request, world, monkeypatch):
    monkeypatch.setattr(rescan, "SMALL_ROWS", 0)
    return lambda status=0: world.cli(request.param, "--json", status=status)


def load(world, attributes="", inside="", key="PRIMARY KEY (id)"):
    world.numbers(40)
    world.sql(
        f"""CREATE TABLE u (id INT, email VARCHAR(20), seat INT, {key});
            INSERT INTO u SELECT n, CONCAT('secret', n), n FROM numbers"""
    )
    world.map(f'<collection table="u" {attributes}>{inside}</collection>')
    world.run("--chunk-rows", 10)


@pytest.mark.parametrize("owner", slow_except(["ours", "theirs"], "theirs"))
def test_values_pass_between_rows_without_a_delete_or_a_drop(world, apply, owner):
    ours = '<index keys="email" unique="true"/><index keys="seat" unique="true"/>'
    load(world, inside=ours if owner == "ours" else "")
    if owner == "theirs":
        world.db.u.create_index("email", unique=True, collation={"locale": "en", "strength": 2})
        world.db.u.create_index("seat", unique=True)
        world.db.command("collMod", "u", validator={"email": {"$type": "string"}, "seat": {"$type": "int"}})
    world.db.command("profile", 2)
    for change in [
        "UPDATE u SET email = IF(id = 1, 'SECRET35', 'SECRET1') WHERE id IN (1, 35)",
        "UPDATE u SET seat = seat + 1",
        "UPDATE u SET seat = 43 - seat, email = CONCAT('secret', 1 + id % 40)",
    ]:
        world.sql(change)
        apply()
        world.assert_documents_match_oracle()
    taken_away = {"$or": [{"op": "remove", "ns": f"{world.name}.u"}, {"command.dropIndexes": "u"}]}
    assert world.db.system.profile.count_documents({"op": "update"}) and not world.db.system.profile.find_one(
        taken_away
    )


def test_a_true_clash_keeps_every_document_and_names_no_value(world, apply):
    load(world)
    world.db.u.create_index("email", unique=True)
    world.db.u.create_index("seat", unique=True)
    before = world.stored("u")
    # 1 and 2 swap their addresses, but 1 also takes a seat that 30 keeps.
    world.sql(
        """UPDATE u SET email = IF(id = 1, 'secret2', 'secret1'), seat = IF(id = 1, 30, seat) WHERE id <= 2;
           UPDATE u SET email = 'secret7' WHERE id IN (5, 25)"""
    )
    outcome = apply(status=1)
    assert sorted(int(problem["key"]) for problem in outcome.collection["problems"]) == [1, 2, 5, 25]
    assert world.stored("u") == before and "secret" not in outcome.text
    world.sql("UPDATE u SET seat = 99 WHERE id = 30; UPDATE u SET email = id WHERE id IN (5, 25)")
    apply()
    world.assert_documents_match_oracle()


def test_a_ring_that_fails_halfway_is_undone(world, monkeypatch):
    load(world, inside='<index keys="seat" unique="true"/>')
    before = world.stored("u")
    world.sql("UPDATE u SET seat = 3 - seat WHERE id <= 2")
    carry_out = swaps.carry_out

    def once_a_stranger_is_in_the_way(*arguments):
        world.db.u.create_index([("email", 1), ("seat", 1)], unique=True)
        world.db.u.drop_index("seat_1_unique_partial")
        world.db.u.insert_one({"_id": 99, "email": "secret1", "seat": 2})
        carry_out(*arguments)
        assert world.stored("u")[:-1] == before
        world.db.u.delete_one({"_id": 99})

    monkeypatch.setattr(swaps, "carry_out", once_a_stranger_is_in_the_way)
    world.assert_matches_oracle(world.run())


def test_an_index_that_cannot_be_built_names_documents_and_no_value(world):
    load(world)
    world.sql("UPDATE u SET email = 'secret7' WHERE id = 5")
    world.map('<collection table="u"><index keys="email" unique="true"/></collection>')
    said = world.run(status=1).text
    assert "the documents 5 and 7 share a value" in said and "secret" not in said


@pytest.mark.parametrize(
    "key", ["PRIMARY KEY (id)", pytest.param("PRIMARY KEY (id), KEY (email)", marks=pytest.mark.slow), "KEY (seat)"]
)
@pytest.mark.parametrize("place", [0, 99])
def test_a_repeated_id_is_found_and_the_first_row_keeps_its_document(world, apply, key, place):
    load(world, 'id="email"', key=key)
    world.sql(f"INSERT INTO u VALUES ({place}, 'secret5', {place})")
    assert "wo rows" in apply(status=1).text
    assert world.db.u.find_one("secret5")["id"] == 5
    world.sql(f"DELETE FROM u WHERE id = {place}")
    apply()
    world.assert_documents_match_oracle()
    world.sql(f"INSERT INTO u VALUES ({place}, 'secret5', {place}); DELETE FROM u WHERE id = {place}")
    apply()
    world.assert_documents_match_oracle()


def test_a_repeated_id_is_found_when_its_chunk_is_cut_between_the_rows(world):
    load(world, 'id="email"')
    world.sql("UPDATE u SET email = 'secret1' WHERE id = 9")
    for _ in range(2):
        [problem] = world.run("--chunk-rows", 3, status=1).collection["problems"]
        assert (problem["kind"], problem["key"]) == ("duplicate", '"secret1"')


def test_a_unique_index_stands_while_it_changes_its_form(world, apply):
    load(world, inside='<index keys="seat" unique="true"/>')
    for change, names in [("NOT NULL", {"seat_1_unique"}), ("NULL", {"seat_1", "seat_1_unique_partial"})]:
        world.sql(f"ALTER TABLE u MODIFY seat INT {change}; UPDATE u SET seat = 2 WHERE id = 1")
        apply(status=1)
        assert world.db.u.count_documents({"seat": 2}) == 1
        assert world.db.u.index_information().keys() == {"_id_", *names}
        world.sql("UPDATE u SET seat = 1 WHERE id = 1")
        apply()


def test_a_keyless_row_that_clashes_keeps_its_last_good_document(world, apply):
    load(world, inside='<index keys="email" unique="true"/>', key="KEY (seat)")
    world.sql("UPDATE u SET email = 'secret2' WHERE id = 1; UPDATE u SET seat = 99 WHERE id = 3")
    assert apply(status=1).collection["problem_count"] == 1
    assert [(each["id"], each["email"], each["seat"]) for each in world.db.u.find({"id": {"$lte": 3}}).sort("id")] == [
        (1, "secret1", 1),
        (2, "secret2", 2),
        (3, "secret3", 99),
    ]
    world.sql("UPDATE u SET email = 'new' WHERE id = 1")
    apply()
    world.assert_documents_match_oracle()


@pytest.mark.parametrize(
    ("kind", "one", "other", "rule"),
    [
        ("DATE", "2020-01-01", "2020-01-02", {"bsonType": "date"}),
        ("VARCHAR(30)", "ann@example.com", "bob@example.com", {"pattern": "^[a-z]+@[a-z.]+$"}),
        ("DECIMAL(9, 2)", "1.25", "2.75", {"bsonType": "decimal"}),
    ],
)
def test_values_swap_under_a_validator(world, kind, one, other, rule):
    world.sql(f"CREATE TABLE u (id INT PRIMARY KEY, v {kind}); INSERT INTO u VALUES (1, '{one}'), (2, '{other}')")
    world.db.create_collection("u", validator={"$jsonSchema": {"properties": {"v": rule}}})
    world.map('<collection table="u"><index keys="v" unique="true"/></collection>')
    world.run()
    world.sql(f"UPDATE u SET v = IF(id = 1, '{other}', '{one}')")
    world.assert_matches_oracle(world.run())


def test_ids_that_only_mongodb_takes_as_equal_are_not_blamed_on_a_stranger(world):
    world.sql("CREATE TABLE u (id VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY); INSERT INTO u VALUES ('a'), ('A')")
    world.db.create_collection("u", collation={"locale": "en", "strength": 2})
    world.map('<collection table="u"/>')
    assert [each["kind"] for each in world.run(status=1).collection["problems"]] == ["duplicate"]
