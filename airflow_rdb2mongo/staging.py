"""Where one task leaves a chunk for the next: Arrow IPC files, written atomically and private to the user."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import xxhash

from airflow_rdb2mongo.columns.bundle import Bundle, pack, unpack
from airflow_rdb2mongo.errors import RefusedError, TransientError


def _ending(data: bytes) -> str:
    return f"{xxhash.xxh3_64_hexdigest(data)}.arrow"


class Staging:
    """`folder` is one run's own. It is an `ObjectStoragePath`, or anything else that behaves like a `Path`."""

    def __init__(self, folder: Any) -> None:
        self._folder = folder
        self._local = Path(folder.path) if folder.protocol in ("", "file") else None

    def write(self, name: str, bundle: Bundle) -> str:
        """Gives the file's name within the folder, which ends in its checksum. A zombie task overwrites nothing."""
        data = pack(bundle)
        name = f"{name}-{uuid4().hex[:8]}-{_ending(data)}"
        try:
            if self._local is None:
                (self._folder / name).write_bytes(data)  # An object appears whole or not at all.
            else:
                self._make_private(self._local)
                (self._local / f"{name}.new").write_bytes(data)
                (self._local / f"{name}.new").rename(self._local / name)
        except OSError as error:
            raise TransientError(
                f"Cannot write to the staging folder {self._folder}: {error.strerror or error}"
            ) from None
        return name

    def read(self, names: list[str]) -> Bundle | None:
        """The files' arrays, later ones over earlier; None if any is lost or damaged."""
        bundle: Bundle = {}
        try:
            for name in names:
                data = (self._folder / name).read_bytes()
                if not name.endswith(_ending(data)):
                    return None
                bundle |= unpack(data)
        except FileNotFoundError:
            return None
        return bundle

    def remove(self, names: list[str]) -> None:
        for name in names:
            (self._folder / name).unlink(missing_ok=True)

    def clear(self) -> None:
        with suppress(FileNotFoundError):
            self._folder.fs.rm(self._folder.path, recursive=True)

    @staticmethod
    def _make_private(folder: Path) -> None:
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
            raise RefusedError(f"The staging folder {folder} belongs to another user. Set [rdb2mongo] staging_folder.")
