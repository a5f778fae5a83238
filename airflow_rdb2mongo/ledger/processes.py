"""Whether the process that took a lease is known to have died."""

import os
import socket
from contextlib import suppress
from typing import Any

import psutil


def _machine() -> str:
    """Containers may share a host name without sharing process ids."""
    with suppress(OSError):
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def this_process() -> dict[str, Any]:
    return {"machine": _machine(), "pid": os.getpid(), "started": psutil.Process().create_time()}


def has_died(process: dict[str, Any] | None) -> bool:
    if not process or process["machine"] != _machine():
        return False
    try:
        found = psutil.Process(process["pid"])
        return bool(abs(found.create_time() - process["started"]) > 5 or found.status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False
