"""Settings of the whole process that work on columns needs."""

import ctypes
import gc
import platform
from functools import cache

import pyarrow as pa

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@cache
def prepare_process() -> None:
    # While it parses CSV, Arrow would take SIGINT and SIGTERM over, and lose one that comes as the parse ends.
    pa.enable_signal_handlers(False)
    gc.freeze()  # Each full collection would walk all the objects of the libraries, and Airflow's, again.
    # glibc hands large buffers back to the kernel, and faulting them in again is a tenth of a load's CPU.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 15 << 20)  # An ordinary chunk fits. More takes BLOBs past 500 MB.
        libc.mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        libc.mallopt(_M_ARENA_MAX, 1)  # The workers reuse each other's.
        pa.set_memory_pool(pa.system_memory_pool())
