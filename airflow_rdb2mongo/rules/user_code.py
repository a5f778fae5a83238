"""The user's modules, run from the very bytes that their version is a digest of.

Python's own import would not do: it keeps the first module of each name for as long as the process lives, and takes a
.pyc file for current after an edit within the same second.
"""

import ast
import hashlib
import importlib
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

# There is one `sys.modules` for all threads.
_LOCK = threading.RLock()
_LOADED: dict[tuple[str, Path], "Code"] = {}
_NEVER_OWN = {*sys.stdlib_module_names, "__main__", "airflow", "airflow_rdb2mongo"}


@dataclass(frozen=True)
class _Module:
    """A package has `folders`, and a namespace package no `file`."""

    file: str | None
    folders: tuple[str, ...] | None
    content: bytes

    @property
    def homes(self) -> set[Path]:
        """The folders that it lies in."""
        return {Path(each).resolve().parent for each in self.folders or [self.file or ""]}


class _Loader(SourceFileLoader):
    def __init__(self, name: str, file: str, content: bytes) -> None:
        super().__init__(name, file)
        self._content = content

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self._content, self.path)


def load(name: str, folder: Path) -> "Code":
    """From Python's path, or else from the folder. A module runs again only once its files have changed."""
    with _LOCK:
        importlib.invalidate_caches()
        known = _LOADED.get((name, folder))
        if known is None or known.is_outdated():
            known = _LOADED[name, folder] = Code(name, folder)
        return known


class Code:
    """A module, with those that it imports from its own folder or the mapping's. Libraries are left to Python."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._folder, self._top = name, folder, name.partition(".")[0]
        top = _find_top(self._top, folder)
        homes = top.homes if top else set()
        # A library may not survive being run twice, so this process keeps it, and its version, as it first was.
        self._is_library = self._top in _NEVER_OWN or any(map(_holds_libraries, homes))
        self._homes = {home for home in (*homes, folder.resolve()) if not _holds_libraries(home)}
        if _holds_libraries(folder) and str(folder) not in sys.path:
            sys.path.append(str(folder))
        # None for a name that is imported and is not one of the user's modules.
        self._files: dict[str, _Module | None] = {}
        self._imported: dict[str, ModuleType] = {}
        self._is_sealed = False
        self._gather(name)
        with self.running():
            self.module = importlib.import_module(name)
        self._is_sealed = True

    @property
    def version(self) -> str:
        digests = {name: hashlib.sha256(each.content).hexdigest() for name, each in self._files.items() if each}
        if len(digests) == 1:
            return digests.popitem()[1]
        return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()

    def is_outdated(self) -> bool:
        return not self._is_library and any(self._find(name) != known for name, known in self._files.items())

    @contextmanager
    def running(self) -> Iterator[None]:
        """Meanwhile, `import` gives these modules. Another mapping may have others of the same names."""
        if self._is_library:
            yield
            return
        with _LOCK:
            others = self._take_imported()
            sys.modules.update(self._imported)
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                self._imported = self._take_imported()
                sys.modules.update(others)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """For `import`."""
        if not self._files.get(name) and self._find(name):
            if self._is_sealed:
                raise ImportError(f'an edit of "{name}" would go unnoticed. Import it at the top of "{self._name}"')
            self._gather(name)
        if (module := self._files.get(name)) is None:
            return None
        folders = None if module.folders is None else list(module.folders)
        if module.file is None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = folders
            return spec
        loader = _Loader(name, module.file, module.content) if module.file.endswith(".py") else None
        return spec_from_file_location(name, module.file, loader=loader, submodule_search_locations=folders)

    def _take_imported(self) -> dict[str, ModuleType]:
        own = [name for name in list(sys.modules) if self._files.get(name.partition(".")[0])]
        return {name: sys.modules.pop(name) for name in own}

    def _gather(self, name: str) -> None:
        """Imports inside functions count too, so they are read from the text and not watched."""
        if name in self._files:
            return
        if parent := name.rpartition(".")[0]:
            self._gather(parent)
            if name in self._files:  # The package imports it.
                return
        module = self._files[name] = self._find(name)
        if module and module.file and module.file.endswith(".py"):
            for imported in _imports(module.content, parent if module.folders is None else name):
                self._gather(imported)

    def _find(self, name: str) -> _Module | None:
        """As it is on disk now, if it is the user's."""
        parent, _, last = name.rpartition(".")
        if parent:
            package = self._files.get(parent)
            return _read(PathFinder.find_spec(last, package.folders)) if package and package.folders else None
        if name != self._top and (name in _NEVER_OWN or self._is_library):
            return None
        found = _find_top(name, self._folder)
        return found if found and (name == self._top or found.homes <= self._homes) else None


def _find_top(name: str, folder: Path) -> _Module | None:
    spec = PathFinder.find_spec(name, [*sys.path, str(folder)])
    for finder in sys.meta_path:  # An editable installation has a finder of its own.
        if spec is None and not isinstance(finder, Code):
            spec = finder.find_spec(name, None)
    return _read(spec)


def _read(spec: ModuleSpec | None) -> _Module | None:
    if spec is None:
        return None
    folders = None if spec.submodule_search_locations is None else tuple(spec.submodule_search_locations)
    if not (spec.has_location and spec.origin):
        return _Module(None, folders, b"") if folders else None
    # The loader also reads from a zip file.
    get_data = getattr(spec.loader, "get_data", None)
    return _Module(spec.origin, folders, get_data(spec.origin) if get_data else Path(spec.origin).read_bytes())


def _holds_libraries(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


def _imports(content: bytes, package: str) -> Iterator[str]:
    """Names that may be those of modules. A mistake in the text is left for the import to report."""
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= (package.count(".") + 1 if package else 0):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
