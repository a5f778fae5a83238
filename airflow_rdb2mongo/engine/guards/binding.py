"""Why the ledger does not speak for a collection, and what the user can do about it."""

from airflow_rdb2mongo.engine.glance import Glance
from airflow_rdb2mongo.errors import LedgerError, RefusedError
from airflow_rdb2mongo.ledger.flaws import ADOPT, EMPTIED, RESETTING, flaw_error
from airflow_rdb2mongo.ledger.lease import SealedError
from airflow_rdb2mongo.ledger.states import CollectionState
from airflow_rdb2mongo.mapping.part_names import stored_in
from airflow_rdb2mongo.targets.base import Store

# To tell a copy of our collection from a stranger under its name, so many ids of so many chunks are looked for.
_SAMPLED_IDS, _SAMPLED_CHUNKS = 200, 5


def refuse_if_handed_over(store: Store) -> None:
    if store.is_handed_over():
        raise handed_over(store.name)


def handed_over(collection: str) -> SealedError:
    return SealedError(
        f'"{collection}" belongs to the application: its migration was sealed, and `cleanup` has removed the '
        "ledger. Nothing was written. Remove this mapping, and any schedule that runs it."
    )


def ledger_trouble(glance: Glance, name: str) -> LedgerError | None:
    """None also where the collection is new or was dropped: then nothing that the ledger says matters."""
    state, is_same_collection = glance.states.get(name), glance.bound_state(name) is not None
    if not is_same_collection and glance.is_empty(name):
        return None
    flaw = glance.flaws.get(name)
    if flaw is None and (is_same_collection or state is None):
        return None
    is_sealed = bool(glance.checkpoints[name].sealed_at)
    if flaw and (is_same_collection or state is None or is_sealed or flaw in (RESETTING, EMPTIED)):
        return flaw_error(name, flaw, is_sealed)
    if state and not (flaw or is_sealed or _holds_ours(glance.target.store(name), state)):
        return None
    cure = "`rdb2mongo run --adopt` binds the ledger to it, keeps the seal, and writes no document."
    return LedgerError(
        f'"{name}" is not the collection that its ledger was written for, but a copy, as after a dump and '
        f"restore. {cure if is_sealed else ADOPT}"
    )


def _holds_ours(store: Store, state: CollectionState) -> bool:
    records = [record for record in store.ledger.records() if record.documents or record.patched]
    for record in records[:: len(records) // _SAMPLED_CHUNKS + 1]:
        try:
            ids = store.entries(record, state).id
        except LedgerError:
            return True
        if store.documents.holds(ids[:: len(ids) // _SAMPLED_IDS + 1]).any():
            return True
    return False


def not_ours(collection: str) -> LedgerError:
    return LedgerError(
        f'The collection "{stored_in(collection)}" holds documents, and this migration did not start it, or its '
        "ledger is lost. Nothing was written. If they are someone else's, give the <collection> another "
        'name="...", or existing="keep" to load beside them. If they came from this source, and no application has '
        f"taken them over, {ADOPT}"
    )


def show_source(source: dict[str, str]) -> str:
    return f"{source['database']}.{source['table']} on {source['server']}"


def other_source(collection: str, was: dict[str, str], now: dict[str, str]) -> RefusedError:
    return RefusedError(
        f'"{collection}" was migrated from {show_source(was)}, not from {show_source(now)}. To load a second source, '
        'such as another shard, beside the first, give its <collection> a part="..." of its own, or another '
        'name="...". Only if this is the same data, moved or after a failover, add --new-source: its rows then '
        "overwrite the documents that have their _id."
    )
