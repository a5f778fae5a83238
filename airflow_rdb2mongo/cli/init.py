"""`rdb2mongo init`, and `run` without a mapping."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Set
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile

from airflow_rdb2mongo.cli import commands, connections
from airflow_rdb2mongo.engine.guards.ownership import owned_state
from airflow_rdb2mongo.engine.session import open_target
from airflow_rdb2mongo.errors import MappingError, Mistake, RefusedError, UsageError
from airflow_rdb2mongo.jobs.init.command import Request, advise, read_catalog
from airflow_rdb2mongo.jobs.init.naming import database_name
from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.layout.resolve import resolve, spec_nodes
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.report.text import printable, table
from airflow_rdb2mongo.results import plural
from airflow_rdb2mongo.sources import servers
from airflow_rdb2mongo.sources.settings import SourceSettings
from airflow_rdb2mongo.sources.table_names import without_only
from airflow_rdb2mongo.targets.registry import TargetSettings

_LISTED = 20


@dataclass(frozen=True)
class _Draft:
    """`mistakes` are what only the user can decide, such as leaving out a column of an unsupported type."""

    content: bytes
    mapping: Mapping
    collections: list[Collection]
    mistakes: list[Mistake]


def init(args: Namespace) -> int:
    settings, request, path = _request(args)
    if path.exists() and not args.overwrite:
        raise RefusedError(f"{path} exists. Choose another file with -o, or add --overwrite.")
    draft = _draft(settings, request, path)
    _save(draft, path, args.overwrite)
    listed = [
        {"name": each.name, "table": each.root.table.name, "holds": [node.table.name for node in each.root.walk()][1:]}
        for each in draft.collections
    ]
    lines = table(("collection", "also holds"), [(str(each["name"]), ", ".join(each["holds"])) for each in listed])
    closing_line = f"Wrote {printable(str(path))}: {plural(len(listed), 'collection')}. Its comments say why."
    commands.emit(
        args, {"ok": True, "mapping": str(path), "collections": listed}, "\n".join([*lines, "", closing_line])
    )
    return 0


def run(args: Namespace) -> int:
    """The same command again finds the mapping that the first left, so it resumes or refreshes the same model."""
    settings, request, path = _request(args)
    if path.exists() and not args.overwrite:
        _adopt(settings, request, path)
    else:
        draft = _draft(settings, request, path)
        if not (args.overwrite or draft.mistakes):
            _refuse_another_model(args, draft)
        _save(draft, path, args.overwrite)
        print(f"Wrote the mapping {path}.", file=sys.stderr)
    args.mapping = path
    return commands.run(args)


def _request(args: Namespace) -> tuple[SourceSettings, Request, Path]:
    settings = connections.source(args, None)
    database = settings.database or settings.default_database
    if not database:
        raise UsageError("The source names no database. End its URL with /database, or give the connection a schema.")
    target_conn = connections.target_id(args)
    named = TargetSettings.from_url(args.target).database if args.target and not target_conn else None
    request = Request(
        settings.dialect,
        database,
        args.schema,
        named or database_name(database),
        args.tables or (),
        args.flat,
        args.timezone,
        None if "://" in args.source else args.source,
        target_conn,
    )
    stem = ".".join(database_name(name) for name in (request.target, args.schema) if name)
    return settings, request, args.output or Path(f"{stem}.xml")


def _draft(settings: SourceSettings, request: Request, path: Path) -> _Draft:
    with closing(servers.connect(settings, request.database, request.schema)) as source:
        catalog, skipped = read_catalog(source, request)
        content = advise(source, catalog, skipped, request)
    _mention("Skipped for having no columns", set(skipped))
    if not request.tables:
        unmapped = _plain(catalog.table_names) - _plain(catalog.tables) - set(skipped)
        _mention("Views, partitions and other schemas are mapped only by --tables", unmapped)
    with NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        try:
            mapping = replace(read_mapping(file.name), file=str(path))
        except MappingError as error:
            raise UsageError("\n".join(mistake.message for mistake in error.mistakes)) from None
    return _Draft(content, mapping, *resolve(mapping, catalog))


def _save(draft: _Draft, path: Path, overwrite: bool) -> None:
    try:
        with path.open("wb" if overwrite else "xb") as file:
            file.write(draft.content)
    except OSError as error:
        raise RefusedError(f"Cannot write {path}: {error.strerror}. Choose another file with -o.") from None
    if draft.mistakes:
        raise MappingError([Mistake(str(path), 0, "The mapping was written, but needs an edit."), *draft.mistakes])


def _adopt(settings: SourceSettings, request: Request, path: Path) -> None:
    mapping = read_mapping(path)
    if request.stamp not in path.read_bytes():
        raise RefusedError(
            f"{path} exists, and was not written for this source and these options. To use it: rdb2mongo run {path}. "
            "To write a new mapping, add -o FILE or --overwrite."
        )
    print(f"Using the mapping {path}, from an earlier run. --overwrite writes it afresh.", file=sys.stderr)
    if not request.tables:
        with closing(servers.connect(settings, request.database, request.schema)) as source:
            unmapped = _plain(source.base_tables()) - _plain(spec_node.table for spec_node in spec_nodes(mapping))
        _mention("Not in that mapping, so not migrated", unmapped)


def _plain(tables: Iterable[str]) -> set[str]:
    return set(map(without_only, tables))


def _mention(what: str, tables: Set[str]) -> None:
    if names := sorted(tables):
        more = f" and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)
        print(f"{what}: {printable(', '.join(names[:_LISTED]))}{more}", file=sys.stderr)


def _refuse_another_model(args: Namespace, draft: _Draft) -> None:
    """The data has moved on since the first mapping was written, so a second may nest the tables differently."""
    with open_target(draft.mapping, connections.target(args, draft.mapping)) as target:
        for collection in draft.collections:
            state = owned_state(target.store(collection.name), None, keep_existing=True)
            if state and state.fingerprint != collection.fingerprint:
                raise RefusedError(
                    f'"{collection.name}" was migrated with another mapping, and a new one would change its documents. '
                    "Run that mapping, or add --overwrite to go ahead."
                )
