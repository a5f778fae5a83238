"""Which time zone a mapping needs, and which the source's session runs in."""

from dataclasses import replace
from datetime import UTC, tzinfo

from airflow_rdb2mongo.columns.schema import Kind
from airflow_rdb2mongo.layout.model import Collection, Use
from airflow_rdb2mongo.layout.names import Names
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.rules.moments import needs_zone


def runs_sql(root: Use) -> bool:
    """Whether the source evaluates SQL of the user's, in which NOW() and DATE() depend on the session's zone."""
    return any(use.where or use.table.is_view for use in root.walk())


def in_session_zone(root: Use, mapping: Mapping, known: tzinfo, names: Names) -> Use:
    """Not where a TIMESTAMP bounds chunks or joins: outside UTC, the hour that the clock repeats would lose rows."""
    if known is UTC and (mapping.timezone or names.catalog.is_utc):
        return root
    zone = mapping.timezone or names.catalog.server_zone
    keys = [column for use in root.walk() for column in use.cut_on + use.ties_on]
    keys += [column for use in root.walk() if use.link for column in use.link.columns + use.link.parent_columns]
    if not runs_sql(root) or any(column.kind is Kind.INSTANT for column in keys):
        return root

    def moved(use: Use) -> Use:
        return replace(use, session_zone=zone, children=tuple(map(moved, use.children)))

    return moved(root)


def demand_zone(mapping: Mapping, collections: list[Collection], names: Names) -> None:
    if mapping.timezone or names.catalog.is_utc:
        return
    server = names.catalog.server_zone
    example = server if server[0] in "+-" or "/" in server else "Area/City"
    for use in (use for collection in collections for use in collection.root.walk()):
        in_id = use.id.columns if use.id and not use.id.hashed else ()
        columns = (*(field.column for field in use.fields if field.rules.type != "string"), *in_id, use.value)
        zoneless = [column.name for column in columns if column and (column.element or column).kind is Kind.DATETIME]
        zoneless += [
            field.name for field in use.fields if field.rules.type == "date" and needs_zone(field.rules.format)
        ]
        if zoneless:
            names.wrong(
                mapping.source.line,
                f"{use.table.name}.{zoneless[0]} holds date-times without a zone, and the server runs in "
                f'{server}, not UTC. Add the zone that they were written in to <sdb>: timezone="{example}".',
            )
            return
