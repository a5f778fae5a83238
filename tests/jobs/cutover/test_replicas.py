"""Sources that take their writes from another server."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from airflow_rdb2mongo.demo.mysql import mysql_server
from airflow_rdb2mongo.demo.process import free_port, running, scratch
from tests.jobs.cutover.test_source import TRANSACTIONS, cutover, line, pg_reader
from tests.servers.postgres import postgres_server
from tests.world import PostgresWorld, World, cli, wait_for

TABLE = "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)"
MAPPING = '<sync every="1m"/><collection table="t"/>'
PREPARED = "max_prepared_transactions=1"
REPLICA = "the source is a primary"
GALERA = Path(os.environ.get("RDB2MONGO_TEST_GALERA", "/usr/lib/galera/libgalera_smm.so"))


def replication(world, url=None):
    return line(cutover(world, url=url), REPLICA)


@pytest.mark.parametrize("flavour", [None, pytest.param("mysql", marks=pytest.mark.slow)])
def test_a_replica_that_is_stopped_broken_or_behind_is_no_go(mongo, tmp_path, flavour):
    with (
        mysql_server("--server-id=1", flavour=flavour) as primary,
        mysql_server("--server-id=2", "--log-slave-updates=OFF", flavour=flavour) as replica,
    ):
        is_mariadb = primary.flavour == "mariadb"
        change, word = ("CHANGE MASTER", "MASTER") if is_mariadb else ("CHANGE REPLICATION SOURCE", "SOURCE")
        primary.run_script("RESET MASTER" if is_mariadb else "RESET BINARY LOGS AND GTIDS")
        login = {"HOST": "127.0.0.1", "PORT": primary.port, "USER": "root", "PASSWORD": primary.password}
        settings = ", ".join(f"{word}_{name} = {given!r}" for name, given in login.items())
        settings += "" if is_mariadb else ", GET_SOURCE_PUBLIC_KEY = 1"
        replica.run_script(
            f"{change} TO {settings}; START REPLICA; CREATE USER r@'127.0.0.1'; GRANT SELECT ON *.* TO r@'127.0.0.1'"
            + ("; GRANT REPLICATION SLAVE, BINLOG MONITOR ON *.* TO r@'127.0.0.1'" if is_mariadb else "")
            + ("" if is_mariadb else "; SET GLOBAL read_only = ON")
        )
        blind = f"mysql://r@127.0.0.1:{replica.port}"
        with World(primary, mongo, tmp_path) as world:

            def write(script):
                primary.run_script(f"USE {world.name}; {script}")

            write(TABLE)
            world.map('<collection table="t"/>')
            world.source = replica
            wait_for(lambda: world.cli("run", status=None).status == 0 and world.db.t.count_documents({}))
            write("INSERT INTO t VALUES (2)")
            result = cutover(world)
            assert line(result, REPLICA) == ("", None) and "other servers" in line(result, TRANSACTIONS)[1]
            said, unchecked = replication(world, blind)
            assert not said and f"GRANT {'SLAVE MONITOR' if is_mariadb else 'REPLICATION CLIENT'} ON" in unchecked
            assert "log_slave_updates" in cli("sync", world.path, "--source", blind, "--target", mongo.url).text
            assert world.db.t.count_documents({}) == 2

            replica.run_script(f"STOP REPLICA; {change} TO {word}_DELAY = 3600")
            assert "not receiving" in replication(world)[0] and "not running" in replication(world, blind)[0]
            write("INSERT INTO t VALUES (31337)")
            replica.run_script("START REPLICA")
            wait_for(lambda: "delay of 3,600 s" in replication(world)[0])

            world.sql("INSERT INTO t VALUES (31337)")
            replica.run_script(f"STOP REPLICA; {change} TO {word}_DELAY = 0; START REPLICA")
            wait_for(lambda: "not applying changes (error 1062)" in replication(world)[0])

            replica.run_script("STOP REPLICA; RESET REPLICA ALL")
            assert replication(world) == ("", None) and not replication(world, blind)[0]
            named = f"{change} 'east' TO {settings}" if is_mariadb else f"{change} TO {settings} FOR CHANNEL 'east'"
            replica.run_script(named)
            assert 'channel "east"' in replication(world)[0] and any(replication(world, blind))


def test_a_filtered_binlog_is_not_trusted(mongo, tmp_path):
    with mysql_server("--binlog-do-db=shop") as source, World(source, mongo, tmp_path) as world:
        for database, warning in (("shop", "leaves out a TRUNCATE"), ("SHOP", 'leaves out the database "SHOP"')):
            world.sql(f"CREATE DATABASE {database}; USE {database}; {TABLE}")
            world.map(MAPPING, database)
            assert warning in world.cli("check").out


@pytest.mark.skipif(not GALERA.exists(), reason="Galera is not installed")
def test_a_galera_node_is_no_ordinary_primary(mongo, tmp_path):
    options = (
        *("--wsrep-on", f"--wsrep-provider={GALERA}", "--wsrep-cluster-address=gcomm://", "--read-only"),
        "--wsrep-node-address=127.0.0.1",
        f"--wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{free_port()};gcache.size=4M",
    )
    with mysql_server(*options, flavour="mariadb") as node, World(node, mongo, tmp_path) as world:
        world.sql(TABLE)
        world.map(MAPPING)
        world.run()
        assert "a Galera node that does not log what it applies" in world.cli("check").out
        assert replication(world) == ("", None)
        world.sql("SET GLOBAL wsrep_desync = ON")
        result = cutover(world, "--quiet-for", "1h")
        assert "Donor/Desynced" in line(result, REPLICA)[0]
        assert "it takes writes" in line(result, "the source is read-only")[0]


@pytest.mark.slow
def test_a_group_member_must_be_online(mongo, tmp_path):
    options = (
        *("--plugin-load-add=group_replication.so", "--gtid-mode=ON", "--enforce-gtid-consistency=ON"),
        *("--group-replication-group-name=aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa", "--report-host=127.0.0.1"),
        *("--group-replication-start-on-boot=OFF", "--group-replication-bootstrap-group=ON"),
        # The other stack listens on every interface.
        "--group-replication-communication-stack=MYSQL",
    )
    with mysql_server(*options, flavour="mysql") as member, World(member, mongo, tmp_path) as world:
        world.sql(TABLE)
        world.map(MAPPING)
        assert "member that is OFFLINE" in replication(world)[0]
        world.sql(
            f"""SET GLOBAL group_replication_local_address = '127.0.0.1:{member.port}';
            START GROUP_REPLICATION USER = 'root', PASSWORD = '{member.password}'"""
        )
        wait_for(lambda: replication(world) == ("", None))


@contextmanager
def standby_of(primary):
    standby, user = replace(primary, port=free_port()), "nobody" if os.geteuid() == 0 else None
    with scratch("standby") as folder:
        data, log = folder / "data", folder / "server.log"
        if user:
            shutil.chown(folder, user)
        copy = [primary.programs / "pg_basebackup", "-d", primary.url, "-D", data, "-RN", "--checkpoint=fast"]
        subprocess.run(copy, user=user, cwd=folder, check=True)
        settings = ("--listen_addresses=127.0.0.1", f"--port={standby.port}", "--unix_socket_directories=")
        with running(
            [str(primary.programs / "postgres"), "-D", str(data), *settings, f"--{PREPARED}"], log, user=user
        ) as process:
            process.wait_until(lambda: "started streaming" in log.read_text(), "The standby")
            yield standby


def test_postgres_standbys_subscribers_and_prepared_transactions(mongo, tmp_path):
    with postgres_server(PREPARED) as primary, PostgresWorld(primary, mongo, tmp_path) as world:
        world.sql(TABLE)
        world.map(MAPPING)
        url = pg_reader(world)
        world.sql("BEGIN; INSERT INTO t VALUES (2); PREPARE TRANSACTION 'x'")
        assert "COMMIT PREPARED" in line(cutover(world, url=url), TRANSACTIONS)[0]
        world.sql("COMMIT PREPARED 'x'")

        with standby_of(primary) as standby:
            on_standby = url.replace(f":{primary.port}", f":{standby.port}")

            def set_on_standby(setting):
                standby.run_script(f"ALTER SYSTEM SET {setting}; SELECT pg_reload_conf()")

            assert replication(world, on_standby) == replication(world, standby.url) == ("", None)
            set_on_standby("recovery_min_apply_delay = '1h'")
            world.sql("INSERT INTO t VALUES (3)")
            assert "WAL to replay" in replication(world, on_standby)[0]
            standby.run_script("SELECT pg_wal_replay_pause()")
            assert "paused" in replication(world, on_standby)[0]
            set_on_standby("recovery_min_apply_delay = 0")
            set_on_standby("primary_conninfo = ''")
            standby.run_script("SELECT pg_wal_replay_resume()")
            wait_for(lambda: "not streaming" in replication(world, on_standby)[0], 15)

        world.sql(
            f"CREATE SUBSCRIPTION s CONNECTION '{primary.url}' PUBLICATION p WITH (connect = off, slot_name = NONE)"
        )
        assert 'subscription "s" is not running' in replication(world, url)[0]
        world.sql("DROP SUBSCRIPTION s")


def test_a_follower_notices_that_its_source_has_become_a_replica(world):
    if world.source.flavour != "mariadb":
        pytest.skip("MySQL logs what it applies by default")
    world.sql(TABLE)
    world.map('<sync every="10s"/><collection table="t"/>')
    world.run()
    with subprocess.Popen(world.process("sync", "--follow", "--for", "20s"), stderr=subprocess.PIPE, text=True) as sync:
        try:
            assert any("Following" in said for said in sync.stderr)
            world.sql(f"CHANGE MASTER 'late' TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {world.source.port}")
            assert any("Rescanning" in said and "log_slave_updates" in said for said in sync.stderr)
        finally:
            sync.kill()
            world.sql("RESET SLAVE 'late' ALL")
