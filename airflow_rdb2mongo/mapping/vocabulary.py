"""The elements, attributes and keywords of a mapping file. A test holds `mapping.xsd` to these tables."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 20

# For each dialect, the type of its Airflow connections. sqlglot has the same names for them.
CONN_TYPES = {"mysql": "mysql", "postgresql": "postgres"}

_JOINED = ("name", "table", "on", "as", "where", "order-by", "limit", "join", "nulls")
TESTS = ("required", "regex", "in", "min", "max", "min-length", "max-length", "scale")

ATTRIBUTES: dict[str, tuple[str, ...]] = {
    "ETL": ("type", "nulls"),
    "sdb": ("type", "conn", "timezone", "schema"),
    "tdb": ("type", "conn"),
    "window": ("start", "end", "timezone", "repeat"),
    "sync": ("every",),
    "stable": ("name",),
    "where": (),
    "collection": ("name", "table", "where", "id", "nulls", "max-rejects", "chunk-by", "group-by", "existing"),
    "embed": _JOINED,
    "ref": (*_JOINED, "value"),
    "index": ("keys", "unique"),
    "shard": ("key", "hashed"),
    "omit": ("column",),
    "field": (
        "name",
        "from",
        "nulls",
        "precision",
        "encoding",
        "merge",
        "calc",
        "split",
        "part",
        "clean",
        "type",
        "format",
        "else",
        "default",
    ),
    "replace": ("old", "new", "null"),
    "python": ("call",),
    "check": (*TESTS, "else", "default"),
}

_CONTENT = ("field", "omit", "python", "embed", "ref")
CHILDREN: dict[str, tuple[str, ...]] = {
    "ETL": ("sdb", "tdb", "window", "sync", "collection", "stable", "where"),
    "collection": (*_CONTENT, "index", "shard"),
    "embed": _CONTENT,
    "field": ("check", "replace"),
}

CLEAN_STEPS = ("trim", "lower", "upper", "collapse", "digits", "nfkc", "empty-to-null")
TYPES = ("string", "int", "long", "double", "decimal", "bool", "date", "json", "uuid", "objectid")
ELSE = ("reject", "null", "default", "clamp", "round", "fail")


def zone(name: str) -> tzinfo | None:
    """An IANA zone, or a fixed offset such as `+08:00`; None for anything else."""
    try:
        if name.upper() == "UTC":
            return UTC
        return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None
