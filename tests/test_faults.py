"""Connections that break or stall in the middle of a run."""

import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.world import cli, wait_for


@pytest.fixture
def table(world):
    world.numbers(3000)
    world.map('<collection name="t" table="numbers"/>')
    return world


@contextmanager
def stalling_proxy(port, after_bytes):
    """A loopback relay that, once, stops passing a connection's answers on without closing it."""
    budget, sockets = [after_bytes], [socket.create_server(("127.0.0.1", 0))]

    def relay(source, sink, is_answer):
        with suppress(OSError):
            while data := source.recv(65536):
                if is_answer and budget[0] > 0:
                    budget[0] -= len(data)
                    if budget[0] <= 0:
                        return
                sink.sendall(data)

    def serve():
        with suppress(OSError):
            while True:
                client, server = sockets[0].accept()[0], socket.create_connection(("127.0.0.1", port))
                sockets.extend([client, server])
                for arguments in ((client, server, False), (server, client, True)):
                    threading.Thread(target=relay, args=arguments, daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    yield sockets[0].getsockname()[1]
    for opened in sockets:
        with suppress(OSError), opened:
            opened.shutdown(socket.SHUT_RDWR)


def test_a_source_that_stalls_is_tried_again(table):
    with stalling_proxy(table.source.port, 15_000) as port:
        source = table.source.url.replace(f":{table.source.port}", f":{port}") + "?read_timeout=2"
        outcome = cli("run", table.path, "--json", "--chunk-rows", 500, "--source", source, "--target", table.mongo.url)
    assert outcome.status == 0 and "Trying again" in outcome.err
    table.assert_matches_oracle(outcome)


def test_a_target_that_stalls_is_tried_again(table):
    with stalling_proxy(table.mongo.port, 60_000) as port:
        target = f"mongodb://127.0.0.1:{port}/?socketTimeoutMS=5000&retryReads=false"
        outcome = cli(
            "run", table.path, "--json", "--chunk-rows", 500, "--source", table.source.url, "--target", target
        )
    assert outcome.status == 0 and "Trying again" in outcome.err
    table.assert_matches_oracle(outcome)


def test_a_killed_source_connection_is_opened_again(table):
    with subprocess.Popen(table.process("run", "--chunk-rows", 50), stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: table.db.t.count_documents({}))
        with table.source.connect() as connection, connection.cursor() as cursor:
            cursor.execute("SELECT id FROM information_schema.processlist WHERE db = %s", [table.name])
            [(ours,)] = cursor.fetchall()
            cursor.execute("KILL %s", [ours])
        assert "Trying again" in process.stderr.read()
    assert process.returncode == 0
    table.assert_matches_oracle()
