"""Child processes and folders that do not outlive their block."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from airflow_rdb2mongo.errors import RefusedError

LOOPBACK = "127.0.0.1"
_START_SECONDS = 300
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Process:
    child: subprocess.Popen[bytes]
    log: Path

    def wait_until(self, ready: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            if self.child.poll() is not None or time.monotonic() > deadline:
                raise self.failure(f"{what} did not start")
            time.sleep(0.1)

    def succeed(self, what: str) -> None:
        if self.child.wait():
            raise self.failure(f"{what} failed")

    def failure(self, headline: str) -> RefusedError:
        tail = self.log.read_text(errors="replace").splitlines()[-30:]
        return RefusedError("\n".join([f"{headline}. The end of its log:", *tail]))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def scratch(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=f"rdb2mongo-{name}-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def running(
    command: Sequence[str], log: Path, env: Mapping[str, str] | None = None, user: str | None = None
) -> Iterator[Process]:
    """Run a command until the block ends. Its data is throwaway, so it is killed without a clean shutdown."""
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    with log.open("ab") as output:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=env,
            user=user,
            cwd=log.parent,
            start_new_session=True,
            # Ends the child even where this process is killed outright.
            preexec_fn=(lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)) if prctl else None,
        )
    try:
        yield Process(child, log)
    finally:
        descendants = psutil.Process(child.pid).children(recursive=True) if child.poll() is None else []
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        for descendant in descendants:  # Airflow's workers lead process groups of their own
            with suppress(psutil.NoSuchProcess):
                descendant.kill()
        child.wait()
