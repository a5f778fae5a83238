"""The mark that `cleanup` leaves on a collection in place of the seal.

It is an index, since that needs no ledger and no grant beyond readWrite, and goes with the collection through a dump
or a rename. It is hidden from queries, and no document is in it.
"""

from airflow_rdb2mongo.targets.mongo.connection import Db, patiently
from airflow_rdb2mongo.targets.mongo.ledger.names import STATES

MARK = f"{STATES}_handed_over"


def is_handed_over(db: Db, collection: str) -> bool:
    return MARK in db[collection].index_information()


def hand_over(db: Db, collection: str) -> None:
    with patiently():
        db[collection].create_index(MARK, name=MARK, hidden=True, partialFilterExpression={MARK: {"$exists": True}})
