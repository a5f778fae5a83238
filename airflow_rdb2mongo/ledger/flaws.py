"""What is known to be wrong with a collection's ledger. It is kept beside the head, and stops every command."""

from typing import NoReturn

from airflow_rdb2mongo.errors import LedgerError
from airflow_rdb2mongo.targets.mongo.connection import Db, best_effort
from airflow_rdb2mongo.ledger.format import HEADS, head_id

# The stored field, and those of its values that are no description of damage.
FLAW = "flaw"
RESETTING, EMPTIED = "resetting", "emptied"
ADOPT = "`rdb2mongo run --adopt` takes over the documents that equal what the source gives, and reports the others."


def flaw_error(collection: str, flaw: str, is_sealed: bool = False) -> LedgerError:
    if flaw in (RESETTING, EMPTIED):
        return LedgerError(f'A reset of "{collection}" has begun and not ended. `rdb2mongo reset --yes` finishes it.')
    sealed = (
        "The migration is sealed, so the application does not need it: `rdb2mongo cleanup` removes the rest. "
        "`run --adopt` rebuilds it only once it is unsealed, and would bring back what the application has deleted."
    )
    # The seal may have been lost too.
    unsealed = (
        f"If it was sealed, the application does not need it: remove the mapping, since adopting would "
        f"bring back what the application has deleted. Otherwise {ADOPT}"
    )
    return LedgerError(f'The ledger of "{collection}" is damaged: {flaw}. {sealed if is_sealed else unsealed}')


def raise_flaw(db: Db, collection: str, flaw: str) -> NoReturn:
    """For damage that only reading all of the ledger shows. It is noted, so that a glance finds it from now on."""
    own = {"_id": head_id(collection)}
    with best_effort():  # A user who may only read finds it too.
        db[HEADS].update_one(own | {FLAW: None}, {"$set": {FLAW: flaw}})
    raise flaw_error(collection, flaw, bool(db[HEADS].find_one(own | {"sync.sealed_at": {"$ne": None}}, ["_id"])))
