"""Note damage that was met while reading the ledger."""

from typing import NoReturn

from airflow_rdb2mongo.ledger.flaws import flaw_error
from airflow_rdb2mongo.targets.mongo.connection import Db, best_effort
from airflow_rdb2mongo.targets.mongo.ledger.names import FLAW, STATES, state_id


def raise_flaw(db: Db, collection: str, flaw: str) -> NoReturn:
    """For damage that only reading all of the ledger shows. It is noted, so that a glance finds it from now on."""
    own = {"_id": state_id(collection)}
    with best_effort():  # A user who may only read finds it too.
        db[STATES].update_one(own | {FLAW: None}, {"$set": {FLAW: flaw}})
    raise flaw_error(collection, flaw, bool(db[STATES].find_one(own | {"sync.sealed_at": {"$ne": None}}, ["_id"])))
