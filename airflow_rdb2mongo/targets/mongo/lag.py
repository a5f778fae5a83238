"""How far a replica set's secondaries are behind its primary."""

from contextlib import suppress
from datetime import datetime

import pymongo
from pymongo.errors import PyMongoError
from pymongo.read_preferences import Nearest, Primary
from pymongo.server_selectors import Selection

from airflow_rdb2mongo.targets.mongo.connection import Db

_ANSWER_SECONDS = 2


class _Member(Nearest):
    """A read preference for one member, which is then asked over the client's own connections."""

    def __init__(self, address: tuple[str, int | None]) -> None:
        super().__init__()
        self._address = address

    def __call__(self, selection: Selection) -> Selection:
        return selection.with_server_descriptions(
            [server for server in selection.server_descriptions if server.address == self._address]
        )


def replication_lag(db: Db) -> float | None:
    """The seconds by which the last secondary trails the primary; None where no secondary answers.

    `hello` needs no grant. The driver's own copies of its answers are up to ten seconds apart, so each member is asked
    afresh, and the primary first: a write that it takes in between then does not look like lag.
    """
    secondaries = db.client.secondaries
    newest = _last_write(db, Primary(), "isWritablePrimary") if secondaries else None
    if newest is None:
        return None
    oldest = min(filter(None, (_last_write(db, _Member(at), "secondary") for at in secondaries)), default=None)
    return None if oldest is None else max((newest - oldest).total_seconds(), 0.0)


def _last_write(db: Db, member: Primary | _Member, role: str) -> datetime | None:
    with suppress(PyMongoError), pymongo.timeout(_ANSWER_SECONDS):
        answer = db.command("hello", read_preference=member)
        if answer.get(role):
            written: datetime = answer["lastWrite"]["lastWriteDate"]
            return written
    return None
