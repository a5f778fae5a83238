"""PostgreSQL's tables, schemas, grants and faults."""

import shutil
import subprocess
from datetime import datetime

import pytest

from airflow_rdb2mongo.demo.airflow import airflow_home
from airflow_rdb2mongo.phases import extract
from tests.dags import dags_test
from tests.world import cli, wait_for


def test_schemas_partitions_inheritance_and_views(pg_world):
    pg_world.sql(
        """CREATE SCHEMA "Sales"; CREATE TABLE "it's ""x"" %" (id int PRIMARY KEY);
        INSERT INTO "it's ""x"" %" VALUES (1); SET search_path = "Sales";
        CREATE TABLE orders (id int, who int REFERENCES public."it's ""x"" %", PRIMARY KEY (id)) PARTITION BY HASH (id);
        CREATE TABLE o0 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE o1 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO orders SELECT n, 1 FROM generate_series(1, 5) n;
        CREATE TABLE old (id int PRIMARY KEY); CREATE TABLE older () INHERITS (old);
        INSERT INTO old VALUES (1); INSERT INTO older VALUES (1), (2);
        CREATE MATERIALIZED VIEW kept AS SELECT id FROM orders"""
    )
    pg_world.map(
        """<collection table="ORDERS" name="orders" where="id IN (SELECT id FROM kept)">
           <embed name="by" table="public.it's &quot;x&quot; %"/></collection>
           <collection table="old"/><collection table="kept" id="id"/>""",
        sdb='schema="sales"',
    )
    pg_world.run("--chunk-rows", 2)
    pg_world.assert_holds("orders", [{"_id": n, "id": n, "who": 1, "by": {"id": 1}} for n in range(1, 6)])
    pg_world.assert_holds("old", [{"id": 1}, {"id": 1}, {"id": 2}])
    pg_world.assert_holds("kept", [{"_id": n, "id": n} for n in range(1, 6)])


def test_the_short_form_and_conditions_in_an_offset_zone(pg_world):
    pg_world.sql(
        """CREATE TABLE "A" (id int PRIMARY KEY, at timestamptz); CREATE TABLE b (a int, doc jsonb);
        INSERT INTO "A" VALUES (1, '2020-01-01 20:00'), (2, '2020-01-01 10:00'), (3, '2020-01-01 20:00');
        INSERT INTO b VALUES (1, '{"k": "v"}'), (2, '{"k": "v"}')"""
    )
    pg_world.map(
        """<stable name="A"><at>t.at</at></stable><stable name="b"/>
        <where>a.id = b.a AND b.doc #>> '{k}' = 'v' AND a.at::date = '2020-01-02'</where>""",
        sdb='timezone="+05:30"',
    )
    pg_world.run()
    pg_world.assert_holds("t", [{"_id": 1, "at": datetime(2020, 1, 1, 20)}])


@pytest.mark.parametrize(
    ("sdb", "body", "said"),
    [
        ("", '<collection table="t"/>', 'timezone="Asia/Shanghai"'),
        ('schema="publik"', '<collection table="t"/>', 'Did you mean "public"?'),
        ('timezone="UTC"', '<collection table="t"><ref table="t" on="id=name"/></collection>', "integer = text"),
        ('timezone="UTC"', '<collection table="t" where="true); COMMIT; DROP TABLE t; SELECT (1"/>', "does not run"),
        ('timezone="UTC"', '<collection table="t" where="true --all"/>', "comment"),
    ],
)
def test_mistakes(pg_world, sdb, body, said):
    pg_world.sql("CREATE TABLE t (id int PRIMARY KEY, name text, at timestamp)")
    pg_world.map(body, sdb=sdb)
    assert said in pg_world.cli("run", status=2).err
    assert pg_world.sql("SELECT count(*) FROM t") == "0\n"


def test_logins_and_the_least_grants(pg_world):
    user, port = pg_world.name, pg_world.source.port
    pg_world.numbers(3)
    pg_world.sql(
        f"""CREATE ROLE {user} LOGIN PASSWORD 'se@same'; ALTER TABLE numbers ENABLE ROW LEVEL SECURITY;
        CREATE POLICY few ON numbers USING (n = 1); CREATE VIEW seen WITH (security_invoker) AS TABLE numbers"""
    )

    def run(password="se%40same", query=""):
        source = f"postgresql://{user}:{password}@127.0.0.1:{port}{query}"
        return cli("run", pg_world.path, "--source", source, "--target", pg_world.mongo.url)

    pg_world.map('<collection table="numbers"/>', database="nowhere")
    assert 'no database "nowhere"' in run().err
    pg_world.map('<collection table="numbers"/>')
    assert "password authentication failed" in (said := run("mistaken").err) and "mistaken" not in said
    for query in ("?sslmode=require", "?sslrootcert=ca.pem"):
        assert "SSL" in run(query=query).err
    grant, bypass = run().err.partition("Ask for: ")[2].split("; ")
    pg_world.sql(f"{grant}; GRANT SELECT ON seen TO {user}")
    pg_world.map('<collection table="seen"/>')
    assert "row-level security" in run().err
    pg_world.sql(bypass)
    pg_world.map('<collection table="numbers"/>')
    assert run().status == 0
    pg_world.assert_matches_oracle()


@pytest.mark.parametrize("fault", ["SELECT pg_terminate_backend(pid)", "stall"])
def test_a_connection_that_is_lost_in_the_middle_of_a_read(pg_world, fault):
    pg_world.numbers(20)
    pg_world.sql(
        "CREATE FUNCTION gate() RETURNS bool LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(1) IS NOT NULL'"
    )
    pg_world.map('<collection table="numbers" where="n &lt; 15 OR gate()"/>')
    psql = [pg_world.source.programs / "psql", "-XAtq", f"{pg_world.source.url}/{pg_world.name}"]
    command = pg_world.process("run", "--chunk-rows", 5)
    command[command.index("--source") + 1] += "?read_timeout=2" * (fault == "stall")
    with subprocess.Popen(psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as holder:
        holder.stdin.write("SELECT pg_advisory_lock(1);\n")
        holder.stdout.readline()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            if fault != "stall":
                wait_for(lambda: pg_world.sql(f"{fault} FROM pg_stat_activity WHERE wait_event = 'advisory'"))
            assert "Trying again" in process.stderr.readline()
            holder.stdin.close()
            process.stderr.read()
    assert process.returncode == 0
    pg_world.assert_matches_oracle()


@pytest.mark.parametrize(
    ("table", "attributes"),
    [
        pytest.param("a int, b int, PRIMARY KEY (b)", "", marks=pytest.mark.slow),
        ("a int, b text, PRIMARY KEY (a, b)", ""),
        pytest.param("a int, b int, PRIMARY KEY (a, b)); CREATE INDEX ON t (b", 'chunk-by="b"', marks=pytest.mark.slow),
        pytest.param("a int, b int); CREATE INDEX ON t (b", "", marks=pytest.mark.slow),
    ],
)
def test_a_late_chunk_costs_what_an_early_one_does(pg_world, table, attributes):
    """Counted in the index pages that the server visits, which also shows a scan that runs on past a chunk's end."""
    pg_world.sql(
        f"CREATE TABLE t ({table}); INSERT INTO t SELECT n / 30000, n FROM generate_series(1, 40000) n; ANALYZE"
    )
    pg_world.map(f'<collection table="t" where="a &lt; 0" {attributes}/>')
    costs = """SELECT idx_blks_hit + idx_blks_read, seq_tup_read + idx_tup_fetch, pg_indexes_size('t') / 8192
        FROM pg_statio_user_tables JOIN pg_stat_user_tables USING (relid)"""
    before = [int(part) for part in pg_world.sql(costs).split("|")]
    assert pg_world.run("--chunk-rows", 500).accounts["t"]["left_out"] == 40000
    wait_for(lambda: not pg_world.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'rdb2mongo'"))
    pages, rows, size = (int(part) for part in pg_world.sql(costs).split("|"))
    assert pages - before[0] < 12 * size and 40000 <= rows - before[1] < 6 * 40000


def test_heavy_chunks_are_cut_among_ties_and_nulls(pg_world, monkeypatch):
    monkeypatch.setattr(extract, "MAX_BYTES", 20_000)
    pg_world.sql(
        """CREATE TABLE t (id text PRIMARY KEY, at timestamptz); CREATE INDEX ON t (at);
        INSERT INTO t SELECT md5(n::text), CASE WHEN n > 1150 THEN to_timestamp(n) WHEN n > 600 THEN 'epoch' END
        FROM generate_series(1, 1200) n; CREATE TABLE bare AS SELECT at, repeat(id, 2) AS body FROM t"""
    )
    pg_world.map('<collection table="t" chunk-by="at"/><collection table="bare"/>')
    pg_world.assert_matches_oracle(pg_world.run("--chunk-rows", 300))
    assert max(record["documents"] for record in pg_world.db["_rdb2mongo_chunks"].find()) <= 20_000 // 48
    pg_world.sql("UPDATE t SET at = CASE WHEN at IS NULL THEN now() END WHERE id IN (md5('1'), md5('1200'))")
    assert pg_world.run().writes == (0, 2, 0)


@pytest.mark.slow
def test_the_dag_uses_the_postgres_connection(pg_world):
    pg_world.numbers(30)
    pg_world.map('<collection table="numbers"/>')
    with airflow_home(pg_world.source, pg_world.mongo) as airflow:
        shutil.copy(pg_world.path, airflow.mappings / "t.xml")
        status, log = dags_test(airflow, "rdb2mongo_t", chunk_rows=7)
    assert status == 0 and pg_world.source.password not in log, log
    pg_world.assert_matches_oracle()
