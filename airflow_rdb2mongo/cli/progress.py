"""A progress bar on a terminal; elsewhere, only what goes wrong."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from airflow_rdb2mongo.engine.progress import Progress
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.report.text import printable


class Lines(Progress):
    def say(self, message: str) -> None:
        print(message, file=sys.stderr)


class _Bar(Lines):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self.bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,.0f} rows"),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
        )
        self._task = self.bar.add_task("connecting", total=None)
        self._estimate = self._rows = 0

    def begin(self, collections: list[Collection]) -> None:
        self._estimate = sum(collection.root.table.estimated_rows for collection in collections)

    def advance(self, rows: int, doing: str) -> None:
        self._rows += rows
        total = max(self._estimate, self._rows + 1)  # The source's estimate may fall short.
        self.bar.update(self._task, description=printable(doing), completed=self._rows, total=total)


@contextmanager
def shown() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Lines()
        return
    progress = _Bar()
    with progress.bar:
        yield progress
