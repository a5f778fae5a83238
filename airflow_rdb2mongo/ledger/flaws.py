"""What is known to be wrong with a collection's ledger. It is kept beside its state, and stops every command."""

from airflow_rdb2mongo.errors import LedgerError
from airflow_rdb2mongo.mapping.reader import LEDGER_PREFIX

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


LOST_ROWS = f"{LEDGER_PREFIX}_rows has lost set-aside rows"
