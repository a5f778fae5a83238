"""A relay on the loopback interface that makes a server seem far away. It limits no bandwidth."""

import queue
import socket
import threading
import time
from contextlib import contextmanager, suppress

from airflow_rdb2mongo.demo.process import LOOPBACK


@contextmanager
def relayed(server, round_trip):
    """The server's URL through a relay that adds `round_trip` seconds to each exchange, and to connecting."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        accepting = _start(_accept, listener, server.port, round_trip)
        try:
            yield f"{server.url.removesuffix(str(server.port))}{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            accepting.join()


def _start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _accept(listener, port, round_trip):
    with suppress(OSError):
        while True:
            _start(_connect, listener.accept()[0], port, round_trip)


def _connect(client, port, round_trip):
    time.sleep(round_trip)  # TCP's handshake.
    with client, socket.create_connection((LOOPBACK, port)) as server:
        threads = []
        for sender, receiver in ((client, server), (server, client)):
            receiver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Bytes wait in a queue, so that those which follow them are not delayed twice.
            on_the_way = queue.SimpleQueue()
            threads += [_start(_take, sender, on_the_way, round_trip / 2), _start(_deliver, on_the_way, receiver)]
        for thread in threads:
            thread.join()


def _take(sender, on_the_way, delay):
    with suppress(OSError):
        while data := sender.recv(2**20):
            on_the_way.put((time.monotonic() + delay, data))
    on_the_way.put(None)


def _deliver(on_the_way, receiver):
    with suppress(OSError):
        for due, data in iter(on_the_way.get, None):
            time.sleep(max(due - time.monotonic(), 0))
            receiver.sendall(data)
        receiver.shutdown(socket.SHUT_WR)
