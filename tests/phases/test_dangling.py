"""References that lead nowhere are counted, and a pointer that the document lacks is kept."""

import json

BLOG = """
CREATE TABLE usr (id INT PRIMARY KEY, gone INT, age INT, team_id INT);
CREATE TABLE team (id INT PRIMARY KEY);
CREATE TABLE post (id INT PRIMARY KEY, author_id INT, shown INT); CREATE INDEX p ON post (author_id);
INSERT INTO usr VALUES (1, 0, 30, 8), (2, 1, 30, NULL), (3, 0, -1, NULL), (4, 0, 30, NULL);
INSERT INTO post VALUES (1, 1, 1), (2, 2, 1), (3, 99, 1), (4, NULL, 1), (5, 3, 1), (6, 2, 1), (7, 1, 0), (8, 98, 0),
    (9, 1, 1);
"""
NO_USER = 'there is no such row in "usr"'


def originals(world):
    rows = map(json.loads, world.cli("rejects").out.splitlines())
    return sorted((row["key"]["id"], row["field"], row["original"]) for row in rows if row["kind"] == "replaced")


def test_references_to_missing_left_out_and_rejected_rows(any_world):
    any_world.sql(BLOG)
    any_world.map(
        '<collection table="post" where="shown = 1"><omit column="author_id"/>'
        '<ref name="author" table="usr" on="id=author_id" as="object"/></collection>'
        '<collection table="usr" id="objectid" where="gone = 0"><field name="age"><check min="0"/></field>'
        '<ref name="posts" table="post" on="author_id=id"/></collection>'
    )
    accounts = any_world.run("--chunk-rows", 3).accounts
    assert accounts["post/author"]["dangling"] == {
        NO_USER: 1,
        'the collection of "usr" leaves out that row': 2,
        'the collection of "usr" sets aside that row': 1,
    }
    # User 4 has no posts, which is no reference at all.
    assert accounts["usr/posts"]["dangling"] == {'the collection of "post" leaves out that row': 1}
    assert originals(any_world) == [(2, "author", 2), (3, "author", 99), (5, "author", 3), (6, "author", 2)]
    assert f"post/author: 1 reference dangling: {NO_USER}" in any_world.cli("status").out
    any_world.sql("INSERT INTO usr VALUES (99, 0, 1, NULL); UPDATE usr SET gone = 0, age = 1")
    assert any_world.run().accounts["post/author"]["dangling"] == {}
    assert originals(any_world) == []


def test_embedded_lookups(world):
    world.sql(BLOG)
    world.map(
        '<collection table="post"><embed table="usr" on="id=author_id" where="gone = 0">'
        '<embed table="team" on="id=team_id" as="object"/></embed></collection>'
    )
    accounts = world.run("--chunk-rows", 3).accounts
    # User 2 is there, and the embed's own condition keeps it out. User 1 is in two chunks, and counts once.
    assert accounts["post/usr"]["dangling"] == {NO_USER: 2}
    assert accounts["post/usr/team"]["dangling"] == {'there is no such row in "team"': 1}
    assert originals(world) == []
    page = world.folder / "report.html"
    world.cli("report", "-o", page)
    assert "post/usr: 2 references dangling" in page.read_text()


def test_text_pointers_match_as_the_source_does_and_one_omitted_on_both_sides_is_not_kept(world):
    world.sql(
        "CREATE TABLE person (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE); INSERT INTO person VALUES (1, 'ab');"
        "CREATE TABLE visit (id INT PRIMARY KEY, code VARCHAR(9)); INSERT INTO visit VALUES (1, 'AB '), (2, 'zz')"
    )
    mapping = '<collection table="visit"><omit column="code"/><embed table="person" on="code">{}</embed></collection>'
    for inner, kept in (("", [(2, "person", "zz")]), ('<omit column="code"/>', [])):
        world.map(mapping.format(inner))
        assert world.run().accounts["visit/person"]["dangling"] == {'there is no such row in "person"': 1}
        assert originals(world) == kept


def test_a_pointer_that_a_function_may_be_masking_is_counted_and_not_kept(world):
    world.sql(
        "CREATE TABLE person (code VARCHAR(9) PRIMARY KEY);"
        "CREATE TABLE visit (id INT PRIMARY KEY, code VARCHAR(9)); INSERT INTO visit VALUES (1, 'zz')"
    )
    (world.folder / "unchanged.py").write_text("def same(frame):\n    return frame\n")
    world.map(
        '<collection table="visit"><omit column="code"/><python call="unchanged:same"/>'
        '<embed table="person" on="code"/></collection>'
    )
    assert world.run().accounts["visit/person"]["dangling"] == {'there is no such row in "person"': 1}
    assert originals(world) == []
