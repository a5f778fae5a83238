"""Where one task leaves a chunk for the next: Arrow IPC files, written atomically and private to the user."""

import errno
import os
import socket
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import xxhash

from airflow_rdb2mongo.columns.named_arrays import NamedArrays, packed_fragments, unpack
from airflow_rdb2mongo.errors import Rdb2MongoError, RefusedError, TransientError

SETTING = "[rdb2mongo] staging_folder"


def _ending(fragments: Iterable[bytes]) -> str:
    checksum = xxhash.xxh3_64()
    for fragment in fragments:
        checksum.update(fragment)
    return f"{checksum.hexdigest()}.arrow"


def _successor(names: list[str]) -> str:
    return f"{names[0].partition('-')[0]}-from-{xxhash.xxh3_64_hexdigest(' '.join(names).encode())}"


def _mapped(path: Path) -> Any:
    """Reading would copy it. No file is written to once it has its name."""
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


class Staging:
    """`folder` is one run's own: an `ObjectStoragePath` or a `UPath`. Each task has an instance."""

    def __init__(self, folder: Any) -> None:
        self._fs, self._path = folder.fs, folder.path
        self._root, _, self._name = self._path.rpartition("/")
        self._local = Path(self._path) if folder.protocol in ("", "file", "local") else None
        self._shown = self._root if self._local else f"{folder.protocol}://{self._root}"
        self._written: list[str] = []

    def write(self, name: str, arrays: NamedArrays) -> str:
        """Gives the file's name within the folder, which ends in its checksum. A zombie task overwrites nothing."""
        fragments = packed_fragments(arrays)
        name = f"{name}-{uuid4().hex[:8]}-{_ending(fragments)}"
        self._written.append(name)
        with self._translated_errors("write to"):
            if self._local is None:
                self._fs.pipe_file(
                    f"{self._path}/{name}", b"".join(fragments)
                )  # An object appears whole or not at all.
                return name
            self._make_private(self._local)
            partial = self._local / f"{name}.new"
            try:
                with partial.open("wb") as file:
                    file.writelines(fragments)
                partial.rename(self._local / name)
            finally:
                partial.unlink(missing_ok=True)
        return name

    def replace(self, names: list[str], arrays: NamedArrays) -> str:
        """Write one file in place of these. Where they were an earlier task's, it outlasts a failure of this one."""
        name = self.write(_successor(names), arrays)
        if names[0] not in self._written:
            self._written.remove(name)
        self.remove(names)
        return name

    def replacement_of(self, names: list[str]) -> str | None:
        """The file that an earlier try wrote in place of these."""
        start = _successor(names)
        with self._translated_errors("read from"):
            found = (entry.rpartition("/")[2] for entry in self._listing(self._path))
        return next((name for name in found if name.startswith(start) and name.endswith(".arrow")), None)

    def read(self, names: list[str]) -> NamedArrays | None:
        """The files' arrays, later ones over earlier; None if any is lost or damaged."""
        arrays: NamedArrays = {}
        for name in names:
            data = b""
            with self._translated_errors("read from"), suppress(FileNotFoundError):
                data = _mapped(self._local / name) if self._local else self._fs.cat_file(f"{self._path}/{name}")
            if not name.endswith(_ending([data])):
                return None
            arrays |= unpack(data)
        return arrays

    def remove(self, names: list[str]) -> None:
        for name in names:
            with self._translated_errors("delete from"), suppress(FileNotFoundError):
                self._fs.rm_file(f"{self._path}/{name}")

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """No task will learn of a failed try's files, and they would take the room that the next try needs."""
        try:
            yield
        except BaseException:
            with suppress(Rdb2MongoError):
                self.remove(self._written)
            raise

    def clear(self, prefix: str | None = None) -> None:
        """Remove what this run left or, with a `prefix`, what every other run left whose name starts with it."""
        with self._translated_errors("delete from"):
            for entry in self._listing(self._root or "/"):
                run = entry.rstrip("/").rpartition("/")[2].partition(".")[0]
                if run == self._name if prefix is None else run != self._name and run.startswith(prefix):
                    with suppress(FileNotFoundError):
                        self._fs.rm(entry, recursive=True)

    def sign(self) -> str | None:
        """Leave a signature that shows other workers whether they see this folder. Gives the location to ask about."""
        if self._local is None:
            return None
        with self._translated_errors("write to"):
            self._make_private(self._local)
            self._signature(self._location).mkdir(exist_ok=True)
        return self._location

    def require_shared_with(self, location: str) -> None:
        """Without this, a folder that is not shared would look like lost files, and every task would extract again."""
        with self._translated_errors("read from"):
            if location != self._location and not (self._local and self._signature(location).exists()):
                raise RefusedError(
                    f"The task before this one staged its chunks in {location}, and this worker does not see them in "
                    f"{self._location}. Set {SETTING} to a folder that every worker mounts, or to object storage "
                    "such as s3://conn_id@bucket/prefix. If the folder is shared and was emptied, start a new run."
                )

    def _listing(self, path: str) -> list[str]:
        self._fs.invalidate_cache()
        with suppress(FileNotFoundError, NotADirectoryError):
            return list(self._fs.ls(path, detail=False))
        return []

    @property
    def _location(self) -> str:
        return f"{self._shown} on {socket.gethostname()}"

    def _signature(self, location: str) -> Path:
        """An empty folder that lies beside the run's folder, so that it outlasts the loss of that folder."""
        return Path(f"{self._path}.{xxhash.xxh3_64_hexdigest(location.encode())}")

    def _make_private(self, folder: Path) -> None:
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
            raise RefusedError(f"The staging folder {folder} belongs to another user. Set {SETTING}.")

    @contextmanager
    def _translated_errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Rdb2MongoError:
            raise
        # fsspec turns a store's refusals into OSErrors, but lets each client library's network errors through.
        except Exception as error:
            code, reason = getattr(error, "errno", None), getattr(error, "strerror", None) or error
            said = f"Cannot {verb} the staging folder {self._shown}: {str(reason).rstrip('.')}."
            if code in (errno.ENOSPC, errno.EDQUOT):
                raise TransientError(
                    f"{said} It is full. Make room, lower the run's max_chunks, or set {SETTING} to a larger one."
                ) from None
            no_bucket = self._local is None and isinstance(error, FileNotFoundError)
            if no_bucket or isinstance(error, PermissionError) or code == errno.EROFS:
                raise RefusedError(f"{said} Check {SETTING}, and the workers' access to it.") from None
            raise TransientError(said) from None
