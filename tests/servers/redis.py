"""A throwaway Redis, as Celery's broker."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from airflow_rdb2mongo.demo.process import LOOPBACK, free_port, listening, running, scratch
from airflow_rdb2mongo.demo.programs import from_conda_forge


@contextmanager
def redis_server() -> Iterator[str]:
    """Gives its URL."""
    program = from_conda_forge("redis-server", "redis-server", "7")
    with scratch("redis") as folder:
        port, password = free_port(), secrets.token_hex(12)
        options = ["--bind", LOOPBACK, "--port", str(port), "--requirepass", password, "--save", ""]
        with running([*program.command, *options], folder / "server.log") as process:
            process.wait_until(lambda: listening(port), "Redis")
            yield f"redis://:{password}@{LOOPBACK}:{port}/0"
