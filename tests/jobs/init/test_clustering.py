"""Which collections `init` makes clustered."""

from xml.etree import ElementTree

from tests.init_output import migrate_unedited, sync_by_key


def test_only_a_large_log_with_integer_ids_that_nothing_refers_to_is_clustered(world, monkeypatch):
    monkeypatch.setattr("airflow_rdb2mongo.jobs.init.clustering.LEAST_ROWS", 20)
    world.numbers(20)
    world.sql("""
        CREATE TABLE access_log (id INT PRIMARY KEY, ms INT, KEY (ms)) SELECT n AS id, n AS ms FROM numbers;
        CREATE TABLE short_log (id INT PRIMARY KEY) SELECT n AS id FROM numbers LIMIT 19;
        CREATE TABLE hashed_log (id CHAR(32) PRIMARY KEY) SELECT MD5(n) AS id FROM numbers;
        CREATE TABLE event (id INT PRIMARY KEY) SELECT n AS id FROM numbers;
        CREATE TABLE invoice (id INT PRIMARY KEY, cause INT, FOREIGN KEY (cause) REFERENCES event (id))
          SELECT n AS id, n AS cause FROM numbers
    """)
    migrate_unedited(world)
    found = ElementTree.parse(world.path).iter("collection")
    assert [each.get("name") for each in found if each.get("clustered") == "true"] == ["access_log"]
    assert "clusteredIndex" in world.db.access_log.options()
    sync_by_key(world, "INSERT INTO access_log VALUES (99, 1); UPDATE access_log SET ms = 0 WHERE id = 3")
