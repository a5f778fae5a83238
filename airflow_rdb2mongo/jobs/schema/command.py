"""Write the files that hand a mapping's model over to the application's team."""

import hashlib
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection as Names
from dataclasses import dataclass
from pathlib import Path

from airflow_rdb2mongo.engine.session import lay_out
from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.jobs.schema.columns import Place, places
from airflow_rdb2mongo.jobs.schema.documents import describe
from airflow_rdb2mongo.jobs.schema.forms import Form, blend
from airflow_rdb2mongo.jobs.schema.renderings import json_schema, validator
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.report.listing import text_as_csv
from airflow_rdb2mongo.sources.source import Source

_RENDERINGS = {"validator": validator, "schema": json_schema}
# File systems allow 255 bytes, and a character takes up to 4.
_LONGEST_STEM = 55
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Written:
    """The files' paths. Each collection has a "validator" and a "schema"."""

    collections: dict[str, dict[str, str]]
    columns: str

    @property
    def files(self) -> list[str]:
        return [*(path for own in self.collections.values() for path in own.values()), self.columns]


def write_schemas(mapping: Mapping, source: Source, folder: Path) -> Written:
    described = [(collection, describe(collection, source.state())) for collection in lay_out(mapping, source)]
    table = text_as_csv(Place._fields, places(described, source.base_tables()))
    parts: dict[str, list[Form]] = defaultdict(list)
    for collection, form in described:
        parts[collection.stored_in or collection.name].append(form)
    paths: dict[str, dict[str, str]] = defaultdict(dict)
    for name, stem in file_stems(parts).items():
        form = blend(parts[name]) if len(parts[name]) > 1 else parts[name][0]
        for kind, render in _RENDERINGS.items():
            text = json.dumps(render(name, form), indent=2, ensure_ascii=False)
            paths[name][kind] = _save(folder / f"{stem}.{kind}.json", f"{text}\n".encode())
    return Written(dict(paths), _save(folder / "columns.csv", table))


def file_stems(names: Names[str]) -> dict[str, str]:
    """A name that had to change, or that some file system takes for another, gets a hash to keep it apart."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold()

    alike, stems = Counter(map(folded, names)), {}
    for name in names:
        stem = re.sub(r"^[.-]|[^\w.-]", "_", name)
        stem = (f"_{stem}" if _WINDOWS_DEVICE.match(stem) else stem)[:_LONGEST_STEM]
        is_own = stem == name and alike[folded(name)] == 1
        stems[name] = name if is_own else f"{stem}~{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return stems


def _save(path: Path, content: bytes) -> str:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise RefusedError(f"Cannot write {path}: {error.strerror}.") from None
    return str(path)
