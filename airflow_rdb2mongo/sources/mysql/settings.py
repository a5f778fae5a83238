"""Where a MySQL server is and how to log in."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from airflow_rdb2mongo.errors import UsageError, did_you_mean

SSL_FILES = {"ssl_ca": "ca", "ssl_cert": "cert", "ssl_key": "key"}
_URL_OPTIONS = ("ssl_mode", "unix_socket", "read_timeout", *SSL_FILES)


def read_timeout(text: object) -> int:
    if not re.fullmatch("[1-9][0-9]{0,5}", str(text)):
        raise UsageError("read_timeout must be a whole number of seconds, from 1 to 999999.")
    return int(str(text))


@dataclass(frozen=True)
class MySqlSettings:
    """`options` are keyword arguments of `MySQLdb.connect`; `database` is the one that a URL named, if any."""

    options: dict[str, Any] = field(repr=False)
    database: str | None = None

    @property
    def address(self) -> str:
        return str(self.options.get("unix_socket") or f"{self.options['host']}:{self.options['port']}")

    @staticmethod
    def from_url(url: str) -> "MySqlSettings":
        shape = (
            "Write the source as mysql://user:password@host:3306/database, with %-escapes for @ : / ? # in "
            "the password."
        )
        try:
            parts = urlsplit(url)
            port = parts.port or 3306
        except ValueError:
            raise UsageError(shape) from None
        if parts.scheme.startswith("postgres"):
            raise UsageError("PostgreSQL is not supported in this version.")
        if (
            parts.scheme.partition("+")[0] not in ("mysql", "mariadb")
            or parts.fragment
            or "@" in parts.path + parts.query
        ):
            raise UsageError(shape)
        query = {name.replace("-", "_"): value for name, value in parse_qsl(parts.query)}
        for name in query.keys() - {*_URL_OPTIONS, "charset"}:
            raise UsageError(f'The source URL has no option "{name}".{did_you_mean(name, _URL_OPTIONS)}')
        options: dict[str, Any] = {"host": parts.hostname or "localhost", "port": port}
        options |= {
            name: unquote(value) for name, value in (("user", parts.username), ("password", parts.password)) if value
        }
        options |= {name: query[name] for name in ("ssl_mode", "unix_socket") if name in query}
        if "read_timeout" in query:
            options["read_timeout"] = read_timeout(query["read_timeout"])
        if files := {key: query[name] for name, key in SSL_FILES.items() if name in query}:
            options["ssl"] = files
        return MySqlSettings(options, unquote(parts.path[1:]) or None)
