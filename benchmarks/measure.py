"""The cost of one client process, and a digest of what it stored."""

import hashlib
import os
import platform
import statistics
import subprocess
import time
from dataclasses import dataclass

from bson.codec_options import CodecOptions
from bson.raw_bson import RawBSONDocument

from airflow_rdb2mongo.report.text import table


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    megabytes: float


def measure(command, env=None):
    started = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"{command[1:4]} exited with {child.returncode}")
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss / 1024)


def median(costs):
    return Cost(*(statistics.median(getattr(cost, name) for cost in costs) for name in ("cpu", "wall", "megabytes")))


def describe(source, target):
    mongo = "emulated MongoDB, which sets the wall time: go by client CPU" if target.emulated else "native MongoDB"
    return f"{platform.machine()}, {source.flavour}, {mongo}"


def report(costs):
    """`costs` by (contender, "tiny" or "large"). The tiny run is start-up; the first contender is the base."""
    results = {name: (median(costs[name, "tiny"]), median(costs[name, "large"])) for name, _ in costs}
    work = {name: large.cpu - tiny.cpu for name, (tiny, large) in results.items()}
    base = next(iter(work.values()))
    rows = [
        (
            name,
            f"{work[name]:.2f}",
            f"{work[name] / base:.1f}",
            f"{tiny.cpu:.2f}",
            f"{large.wall:.1f}",
            round(large.megabytes),
        )
        for name, (tiny, large) in results.items()
    ]
    return "\n".join(table(("", "client CPU s", "ratio", "start-up CPU s", "wall s", "peak MB"), rows))


def stored_digest(collection):
    digest = hashlib.md5()
    for document in collection.with_options(CodecOptions(RawBSONDocument)).find(batch_size=1000).sort("_id"):
        digest.update(document.raw)
    return digest.hexdigest()
