"""The one pool of threads, on which `run`, `verify`, a rescan and each Airflow task do their work.

Work is an iterator of tasks and of further work. One thread at a time advances it, and any number do its tasks.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial, wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

Work: TypeAlias = Iterator["Work | Callable[[], object]"]
_Arguments = ParamSpec("_Arguments")
_Outcome = TypeVar("_Outcome")

# After Ctrl-C or SIGTERM, a thread has this long to end what it has begun. A stalled server must not hold up the exit.
GRACE_SECONDS = 10.0
_here = threading.local()


class CalledOff(Exception):
    """Another thread has failed, or the process was told to stop."""


def work_through(work: Work, threads: int) -> None:
    """The first failure is raised once the other threads have ended their tasks."""
    if getattr(_here, "pool", None):
        for step in work:
            step() if callable(step) else work_through(step, threads)
    else:
        _Pool(work, threads).run()


def stop_if_called_off() -> None:
    """For a task that is about to wait, or to begin something long."""
    if (pool := getattr(_here, "pool", None)) and pool.failure:
        raise CalledOff


def on_calling_thread(function: Callable[_Arguments, _Outcome]) -> Callable[_Arguments, _Outcome]:
    """A pool's threads hand their calls to the thread that started the pool, which makes them one at a time."""

    @wraps(function)
    def handed_over(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Outcome:
        pool: _Pool | None = getattr(_here, "pool", None)
        return pool.hand_over(partial(function, *arguments, **named)) if pool else function(*arguments, **named)

    return handed_over


class _Pool:
    def __init__(self, work: Work, threads: int) -> None:
        self._changed = threading.Condition()
        # The last is taken first, so that what has begun is finished before more begins.
        self._waiting = [work]
        self._advancing, self._alive = 0, threads
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self.failure: BaseException | None = None

    def run(self) -> None:
        try:
            for _ in range(self._alive):
                threading.Thread(target=self._work, daemon=True).start()
            while self._serve():
                pass
        except BaseException as signal:
            self._fail(signal)
            self._wait_for_threads(time.monotonic() + GRACE_SECONDS)
            raise
        if self.failure:
            raise self.failure

    def hand_over(self, call: Callable[[], _Outcome]) -> _Outcome:
        outcome = Future[_Outcome]()
        with self._changed:
            stop_if_called_off()
            self._calls.append((call, outcome))
            self._changed.notify_all()
        del call
        return outcome.result()

    def _serve(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._calls or not self._alive)
            if not self._calls:
                return False
            call, outcome = self._calls[0]
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)
        self._calls.popleft()
        return True

    def _wait_for_threads(self, deadline: float) -> None:
        with self._changed:
            for _, outcome in self._calls:
                if not outcome.done():
                    outcome.set_exception(CalledOff())
            self._changed.wait_for(lambda: not self._alive, deadline - time.monotonic())

    def _work(self) -> None:
        _here.pool = self
        try:
            while self._step():
                pass
        except BaseException as error:
            self._fail(error)
        finally:
            with self._changed:
                self._alive -= 1
                self._changed.notify_all()

    def _step(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.failure or not self._advancing)
            if self.failure or not self._waiting:
                return False
            work = self._waiting.pop()
            self._advancing += 1
        step = next(work, None)
        with self._changed:
            self._advancing -= 1
            if step is not None:
                self._waiting += [work] if callable(step) else [work, step]
            self._changed.notify_all()
        if callable(step):
            step()
        return True

    def _fail(self, error: BaseException) -> None:
        with self._changed:
            self.failure = self.failure or error
            self._changed.notify_all()
