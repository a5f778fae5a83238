"""What the source is asked grows with the work, and by little with the number of tables."""

from airflow_rdb2mongo.chunks.chunk import Span
from airflow_rdb2mongo.engine.chunking import ranges, read_all, rows_per_chunk
from airflow_rdb2mongo.engine.session import lay_out, open_source
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.sources.settings import SourceSettings
from airflow_rdb2mongo.sources.small_tables import SMALL_ROWS


def requests(world, monkeypatch, body):
    """Those for the layout, those for reading it all, and the rows of each chunk."""
    world.map(body)
    mapping, sent, rows = read_mapping(world.path), [], []
    with open_source(mapping, SourceSettings.from_url(world.source.url)) as source:
        connection = source._connection
        for name in {"run", "_send", "_script"}.intersection(dir(connection)):
            send = getattr(connection, name)
            monkeypatch.setattr(connection, name, lambda text, send=send: sent.append(text) or send(text))
        collections = lay_out(mapping, source)
        for_layout = len(sent)
        for each in collections:
            whole = Span(each.name, each.root.path, 0, None, None)
            spans = ranges(source, each.root, whole, rows_per_chunk(source, each, each.root))
            rows += [chunk.size(each.root) for chunk in read_all(source, each, spans)]
    return for_layout, len(sent) - for_layout, rows


def test_a_small_table_costs_four_requests(any_world, monkeypatch):
    any_world.sql("".join(f"CREATE TABLE t{n} (id INT PRIMARY KEY); INSERT INTO t{n} VALUES (1);" for n in range(6)))
    tables = [f'<collection table="t{n}"/>' for n in range(6)]
    few, many = (requests(any_world, monkeypatch, "".join(tables[:count])) for count in (2, 6))
    assert (many[0] - few[0], many[1] - few[1]) == (0, 4 * 4)
    tables = [f"""<collection table="t{n}" where="(id > 0) AND 'a)' != ''"/>""" for n in range(6)]
    few, many = (requests(any_world, monkeypatch, "".join(tables[:count])) for count in (2, 6))
    assert many[0] == few[0]


def test_only_a_table_that_is_small_goes_without_a_sample(any_world, monkeypatch):
    monkeypatch.setattr("airflow_rdb2mongo.engine.chunking.CHUNK_BYTES", 20_000)
    any_world.numbers(SMALL_ROWS - 1)
    assert requests(any_world, monkeypatch, '<collection table="numbers"/>')[2] == [SMALL_ROWS - 1]
    any_world.sql("INSERT INTO numbers VALUES (0)")
    rows = requests(any_world, monkeypatch, '<collection table="numbers"/>')[2]
    assert len(rows) > 1 and sum(rows) == SMALL_ROWS


def test_conditions_that_are_tried_together_cannot_mend_each_other(any_world):
    any_world.sql("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b (id INT PRIMARY KEY)")
    for first, second in [("id = 1 /*", "*/ OR id = 2"), ("id = 1) OR (id = 2", "id = 1; SELECT 1"), ("no = 1", "no")]:
        any_world.map(f'<collection table="a" where="{first}"/><collection table="b" where="{second}"/>')
        said = any_world.cli("check", status=2).text
        assert 'The condition on "a" does not run' in said and 'The condition on "b" does not run' in said


def test_a_hidden_column_shows_among_tables_that_are_asked_about_together(each_world):
    world, user = each_world, f"{each_world.name}@'127.0.0.1'"
    world.sql(
        f"""CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b (id INT PRIMARY KEY, secret INT); CREATE USER {user};
            GRANT SELECT ON a TO {user}; GRANT SELECT (id) ON b TO {user}"""
    )
    world.map('<collection table="a"/><collection table="b"/>')
    settings = SourceSettings.from_url(f"mysql://{world.name}@127.0.0.1:{world.source.port}")
    with open_source(read_mapping(world.path), settings) as source:
        [missing] = source.catalog(["a", "b"])[1]
    world.sql(f"DROP USER {user}")
    assert 'may not read all of "b"' in missing
