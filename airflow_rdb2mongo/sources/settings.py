"""Where a source server is and how to log in."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from airflow_rdb2mongo.errors import UsageError, did_you_mean

SSL_FILES = {"ssl_ca": "ca", "ssl_cert": "cert", "ssl_key": "key"}
_MYSQL_OPTIONS = ("ssl_mode", "unix_socket", "read_timeout", *SSL_FILES)
# libpq's own, but for `read_timeout`.
POSTGRES_OPTIONS = (
    *("host", "sslmode", "sslrootcert", "sslcert", "sslkey", "sslcrl", "channel_binding", "gssencmode"),
    *("connect_timeout", "application_name", "target_session_attrs", "options", "passfile", "read_timeout"),
)


def read_timeout(text: object) -> int:
    if not re.fullmatch("[1-9][0-9]{0,5}", str(text)):
        raise UsageError("read_timeout must be a whole number of seconds, from 1 to 999999.")
    return int(str(text))


@dataclass(frozen=True)
class SourceSettings:
    """`options` are keyword arguments of the driver's `connect`.

    `database` is the one that a URL named, which a mapping must agree with. `default_database` is an Airflow
    connection's, which a mapping overrides.
    """

    dialect: str
    options: dict[str, Any] = field(repr=False)
    database: str | None = None
    default_database: str | None = None

    @property
    def address(self) -> str:
        return str(self.options.get("unix_socket") or f"{self.options['host']}:{self.options['port']}")

    @staticmethod
    def from_url(url: str) -> "SourceSettings":
        shape = (
            "Write the source as mysql://user:password@host:3306/database or postgresql://..., with %-escapes for "
            "@ : / ? # in the password."
        )
        try:
            parts = urlsplit(url)
            dialect, port, from_query = _SCHEMES[parts.scheme.partition("+")[0]]
            options: dict[str, Any] = {"host": unquote(parts.hostname or "localhost"), "port": parts.port or port}
        except (ValueError, KeyError):
            raise UsageError(shape) from None
        if parts.fragment or "@" in parts.path + parts.query:
            raise UsageError(shape)
        options |= {
            name: unquote(value) for name, value in (("user", parts.username), ("password", parts.password)) if value
        }
        options |= from_query({name.replace("-", "_"): value for name, value in parse_qsl(parts.query)})
        if "read_timeout" in options:
            options["read_timeout"] = read_timeout(options["read_timeout"])
        return SourceSettings(dialect, options, unquote(parts.path[1:]) or None)


def _known(query: dict[str, str], names: tuple[str, ...]) -> dict[str, Any]:
    for name in query.keys() - {*names, "charset"}:
        raise UsageError(f'The source URL has no option "{name}".{did_you_mean(name, names)}')
    return {name: query[name] for name in names if name in query}


def _mysql_options(query: dict[str, str]) -> dict[str, Any]:
    options = _known(query, _MYSQL_OPTIONS)
    files = {key: options.pop(name) for name, key in SSL_FILES.items() if name in options}
    return options | ({"ssl": files} if files else {})


_SCHEMES: dict[str, tuple[str, int, Callable[[dict[str, str]], dict[str, Any]]]] = {
    **dict.fromkeys(("mysql", "mariadb"), ("mysql", 3306, _mysql_options)),
    **dict.fromkeys(("postgresql", "postgres"), ("postgresql", 5432, lambda query: _known(query, POSTGRES_OPTIONS))),
}
