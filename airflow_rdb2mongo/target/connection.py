"""Connecting to MongoDB, and its driver's errors as ours."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from urllib.parse import unquote
from warnings import catch_warnings, simplefilter

from pymongo import MongoClient, ReadPreference, WriteConcern, timeout
from pymongo.database import Database
from pymongo.errors import (
    BulkWriteError,
    ConfigurationError,
    ConnectionFailure,
    OperationFailure,
    PyMongoError,
    WriteConcernError,
)

from airflow_rdb2mongo.errors import Rdb2MongoError, RefusedError, TransientError, UnreachableError, UsageError

Db: TypeAlias = Database[dict[str, Any]]

# The codes that drivers retry (shutdown, step-down, network), with lost cursors, interruptions and write conflicts.
PASSING_CODES = {
    6,
    7,
    24,
    43,
    50,
    64,
    89,
    91,
    112,
    133,
    134,
    175,
    189,
    237,
    262,
    9001,
    10107,
    11600,
    11601,
    11602,
    13435,
    13436,
}
_UNAUTHORIZED = 13
_DEFAULTS = {"serverSelectionTimeoutMS": 10_000, "socketTimeoutMS": 900_000, "appname": "rdb2mongo"}


@dataclass(frozen=True)
class MongoSettings:
    """`database` is the one that a URL named, if any."""

    uri: str = field(repr=False)
    options: dict[str, Any] = field(default_factory=dict, repr=False)
    database: str | None = None

    @staticmethod
    def from_url(url: str) -> "MongoSettings":
        scheme, _, rest = url.partition("://")
        path = rest.partition("/")[2].partition("?")[0]
        if scheme not in ("mongodb", "mongodb+srv") or "@" in path:
            raise UsageError(
                "Write the target as mongodb://user:password@host:27017, with %-escapes for @ : / ? # in the password."
            )
        return MongoSettings(url, database=unquote(path) if path not in ("", "admin") else None)


def connect(settings: MongoSettings, database: str) -> Db:
    given = f"{settings.uri} {' '.join(settings.options)}".lower()
    defaults = {name: value for name, value in _DEFAULTS.items() if name.lower() not in given}
    try:
        with catch_warnings():
            simplefilter("error", UserWarning)  # The driver only warns of a misspelt option, `tls` among them.
            client: MongoClient[dict[str, Any]] = MongoClient(
                settings.uri, **{**defaults, **settings.options, "tz_aware": True}
            )
    except (ConfigurationError, UserWarning, ValueError, TypeError, OSError) as error:
        # The driver's message may quote any part of a URL that it could not take apart.
        detail = "" if "@" in settings.uri and not isinstance(error, UserWarning | OSError) else f" {error}"
        raise UsageError(f"The target's URL or options are not valid.{detail}") from None
    try:
        client.admin.command("ping")
    except PyMongoError as error:
        client.close()
        kind = UnreachableError if isinstance(error, ConnectionFailure) else RefusedError
        raise kind(f"Cannot connect to the target: {_brief(error)}") from None
    return client.get_database(database, read_preference=ReadPreference.PRIMARY, write_concern=WriteConcern("majority"))


def missing_grants(db: Db, collections: list[str]) -> list[str]:
    try:
        db.list_collection_names()
    except OperationFailure as error:
        if error.code != _UNAUTHORIZED:
            raise
        return [f'The target user may not read "{db.name}". It needs the role readWrite on that database.']
    user = db.command("connectionStatus", showPrivileges=True)["authInfo"]
    if not user["authenticatedUsers"]:
        return []

    def lacking(collection: str) -> set[str]:
        return {"find", "insert", "update", "remove", "createIndex", "dropIndex"}.difference(
            *(
                privilege["actions"]
                for privilege in user["authenticatedUserPrivileges"]
                if privilege["resource"].get("anyResource")
                or (
                    privilege["resource"].get("db") in ("", db.name)
                    and privilege["resource"].get("collection") in ("", collection)
                )
            )
        )

    actions = sorted(set().union(*map(lacking, collections)))
    return (
        [f'The target user lacks {", ".join(actions)} on "{db.name}". It needs the role readWrite there.']
        if actions
        else []
    )


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except PyMongoError as error:
        raise _translate(error) from None


@contextmanager
def best_effort() -> Iterator[None]:
    """For tidying up after a failure, which must not hide that failure or wait long on a dead server."""
    with suppress(PyMongoError, Rdb2MongoError), timeout(5):
        yield


def patiently() -> AbstractContextManager[None]:
    """For a request whose time grows with the collection, and which the timeout for a stalled socket would cut off."""
    return timeout(24 * 86_400)  # about the most that maxTimeMS takes


def _translate(error: PyMongoError) -> Rdb2MongoError:
    code = error.code if isinstance(error, OperationFailure) else None
    if error.timeout or code in PASSING_CODES or isinstance(error, ConnectionFailure | WriteConcernError):
        return TransientError(f"MongoDB did not finish a request: {_brief(error)}")
    if code == _UNAUTHORIZED:
        return RefusedError("MongoDB refused a request: the user needs the role readWrite on the target database.")
    return RefusedError(f"MongoDB refused a request: {_brief(error)}")


def _brief(error: PyMongoError) -> str:
    """Without the server's whole reply, which may quote documents."""
    if isinstance(error, BulkWriteError):
        return str([*error.details["writeErrors"], *error.details["writeConcernErrors"]][0]["errmsg"])
    return str(error).partition(", full error:")[0].partition(" (configured timeouts")[0].partition(", Timeout:")[0]
