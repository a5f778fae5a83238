"""Which time zone a mapping needs, and which the source's session runs in."""

from dataclasses import replace
from datetime import UTC, tzinfo

from airflow_rdb2mongo.columns.schema import Column, Kind
from airflow_rdb2mongo.layout.model import Collection, Use
from airflow_rdb2mongo.layout.names import Names
from airflow_rdb2mongo.mapping import vocabulary
from airflow_rdb2mongo.mapping.model import Mapping
from airflow_rdb2mongo.rules.moments import needs_zone


def computed_columns(use: Use) -> list[Column]:
    """The generated columns that the session works out, to send them or to sort by them."""
    sorted_by = [order.column for order in use.link.order] if use.link else []
    return [column for column in (*use.columns, *sorted_by) if column.expression]


def has_sql(use: Use) -> bool:
    """Whether the source evaluates SQL of the user's, in which NOW() and DATE() depend on the session's zone."""
    return bool(use.where or use.table.is_view or computed_columns(use))


def runs_sql(root: Use) -> bool:
    return any(map(has_sql, root.walk()))


def joins_across_zones(use: Use) -> bool:
    """An instant equals a clock time only in some zone."""
    pairs = zip(use.link.columns, use.link.parent_columns, strict=True) if use.link else ()
    return any((own.kind is Kind.INSTANT) != (other.kind is Kind.INSTANT) for own, other in pairs)


def instant_key(top: Use) -> str | None:
    """The name of an instant that bounds chunks or joins tables."""
    for use in top.walk():
        joins = [column for child in use.children for column in child.joined.parent_columns]
        for column in (*use.cut_on, *use.ties_on, *joins, *(use.link.columns if use.link else ())):
            if column.kind is Kind.INSTANT:
                return f"{use.table.name}.{column.name}"
    return None


def in_session_zone(root: Use, mapping: Mapping, known: tzinfo, names: Names) -> Use:
    if known is UTC and (mapping.timezone or names.catalog.is_utc):
        return root
    if not runs_sql(root) and not any(map(joins_across_zones, root.walk())):
        return root
    zone = mapping.timezone or names.catalog.server_zone

    def moved(use: Use) -> Use:
        return replace(use, session_zone=zone, children=tuple(map(moved, use.children)))

    return moved(root)


def demand_zone(mapping: Mapping, collections: list[Collection], names: Names) -> None:
    if mapping.timezone or names.catalog.is_utc:
        return
    server = names.catalog.server_zone
    example = server if server[0] in "+-" or ("/" in server and vocabulary.zone(server)) else "Area/City"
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
