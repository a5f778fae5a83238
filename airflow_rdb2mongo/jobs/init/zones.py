"""Find the name of the source server's time zone."""

from datetime import UTC, datetime, timedelta
from importlib.resources import files
from zoneinfo import ZoneInfo

from airflow_rdb2mongo.layout.names import Catalog
from airflow_rdb2mongo.mapping import vocabulary
from airflow_rdb2mongo.sources.profiling import system_offsets
from airflow_rdb2mongo.sources.source import Source
from airflow_rdb2mongo.sources.zone_names import is_zone_name

# Long past, so that the server's zone files and ours agree.
_INSTANTS = [datetime(1971, 1, 1, tzinfo=UTC) + timedelta(weeks=week) for week in range(52 * 53)]


def server_zone(source: Source, catalog: Catalog, dialect: str) -> str | None:
    """None where it cannot be told: an abbreviation such as CST is ambiguous, and today's offset is wrong in summer."""
    name = catalog.server_zone
    if catalog.is_utc:
        return "UTC"
    if dialect != "mysql":
        return name if is_zone_name(name) or (name[0] in "+-" and vocabulary.zone(name)) else None
    if vocabulary.zone(name) and ("/" in name or ":" in name):
        return name
    offsets = [timedelta(seconds=seconds) for seconds in system_offsets(source, _INSTANTS)]
    if len(offsets) != len(_INSTANTS):
        return None
    # This table has one zone for each history of clocks since 1970.
    lines = files("tzdata.zoneinfo").joinpath("zone1970.tab").read_text("utf-8").splitlines()
    for candidate in ("UTC", *(line.split("\t")[2] for line in lines if not line.startswith("#"))):
        zone = ZoneInfo(candidate)
        if all(at.astimezone(zone).utcoffset() == offset for at, offset in zip(_INSTANTS, offsets, strict=True)):
            return candidate
    return None
