"""A throwaway Airflow, run as subprocesses, with a home folder and an SQLite database of its own."""

import json
import os
import secrets
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from filelock import FileLock

from airflow_rdb2mongo.demo import school
from airflow_rdb2mongo.demo.mongo import MongoServer
from airflow_rdb2mongo.demo.process import LOOPBACK, Process, free_port, listening, running, scratch
from airflow_rdb2mongo.demo.programs import cache_folder


class SourceServer(Protocol):
    @property
    def url(self) -> str: ...


@dataclass(frozen=True)
class Airflow:
    home: Path
    env: dict[str, str]
    port: int
    password: str

    @property
    def url(self) -> str:
        return self.env.get("AIRFLOW__API__BASE_URL", f"http://{LOOPBACK}:{self.port}")

    @property
    def mappings(self) -> Path:
        return self.home / "include" / "mappings"

    def command(self, *arguments: str) -> AbstractContextManager[Process]:
        log = self.home / f"{arguments[0]}-{secrets.token_hex(3)}.log"
        return running([sys.executable, "-m", "airflow", *arguments], log, self.env)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """The UI, a scheduler, and a DAG processor."""
        with ExitStack() as stack:
            server = stack.enter_context(self.command("api-server"))
            stack.enter_context(self.command("dag-processor"))
            server.wait_until(lambda: listening(self.port), "Airflow's API server")
            stack.enter_context(self.command("scheduler", "--skip-serve-logs"))  # The log server binds every interface.
            yield


@contextmanager
def airflow_home(source: SourceServer, target: MongoServer) -> Iterator[Airflow]:
    """It has the DAG file and the two default connections. Put mappings into its `mappings`."""
    with scratch("airflow") as home:
        port, password = free_port(), secrets.token_urlsafe(9)
        settings = {
            "CORE__LOAD_EXAMPLES": "False",
            "CORE__EXECUTOR": "LocalExecutor",
            "CORE__PARALLELISM": "2",
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin",
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
            "CORE__EXECUTION_API_SERVER_URL": f"http://{LOOPBACK}:{port}/execution/",
            "API__HOST": LOOPBACK,
            "API__PORT": str(port),
            "API_AUTH__JWT_SECRET": secrets.token_hex(64),
            "LOGGING__COLORED_CONSOLE_LOG": "False",
        }
        # The user's own Airflow settings must not lead the demo to their database or connections.
        env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "AWS_"))}
        env |= {f"AIRFLOW__{name}": value for name, value in settings.items()}
        env |= {
            "AIRFLOW_HOME": str(home),
            "AWS_EC2_METADATA_DISABLED": "true",
            f"AIRFLOW_CONN_{'POSTGRES' if source.url.startswith('postgres') else 'MYSQL'}_DEFAULT": source.url,
            "AIRFLOW_CONN_MONGO_DEFAULT": f"mongo://{LOOPBACK}:{target.port}",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{env.get('PATH', '')}",
            "no_proxy": ",".join(filter(None, [LOOPBACK, env.get("no_proxy")])),
        }
        airflow = Airflow(home, env, port, password)
        (home / "passwords.json").write_text(json.dumps({"admin": password}))
        airflow.mappings.mkdir(parents=True)
        shutil.copytree(school.DAGS, home / "dags")
        _create_database(airflow)
        yield airflow


def _create_database(airflow: Airflow) -> None:
    database, cached = airflow.home / "airflow.db", cache_folder() / f"airflow-{version('apache-airflow-core')}.db"
    with FileLock(f"{cached}.lock"):
        if not cached.exists():
            with airflow.command("db", "migrate") as process:
                process.succeed("Creating Airflow's database")
            with closing(sqlite3.connect(database)) as made, closing(sqlite3.connect(f"{cached}.new")) as copy:
                made.backup(copy)
            Path(f"{cached}.new").rename(cached)
        else:
            shutil.copy(cached, database)
