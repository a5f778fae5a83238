"""A throwaway MongoDB."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pymongo import MongoClient

from airflow_rdb2mongo.sandbox.process import LOOPBACK, free_port, listening, running, scratch
from airflow_rdb2mongo.sandbox.programs import from_conda_forge, on_path


@dataclass(frozen=True)
class MongoServer:
    port: int
    emulated: bool

    @property
    def url(self) -> str:
        return f"mongodb://{LOOPBACK}:{self.port}"

    def connect(self) -> MongoClient[dict[str, Any]]:
        return MongoClient(self.url)


@contextmanager
def mongo_server(*options: str) -> Iterator[MongoServer]:
    program = on_path("mongod") or from_conda_forge("mongod", "mongodb", "8.0")
    with scratch("mongo") as folder:
        server = MongoServer(free_port(), bool(program.emulator))
        command = [
            *program.command,
            f"--dbpath={folder}",
            f"--bind_ip={LOOPBACK}",
            f"--port={server.port}",
            "--nounixsocket",
            "--wiredTigerCacheSizeGB=1",
            "--setParameter=diagnosticDataCollectionEnabled=false",
            *options,
        ]
        with running(command, folder / "server.log") as process:
            process.wait_until(lambda: listening(server.port), "MongoDB")
            yield server
