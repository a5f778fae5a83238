"""Once all that sync changed has been read again, an audit row stays only if some chunk still gives it."""

from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.phases.clean import DANGLING, REPLACED, SET_ASIDE, change_label
from airflow_rdb2mongo.phases.clean.audit import audit_ids, change_ids
from airflow_rdb2mongo.targets.base import Store


def drop_outdated_rows(store: Store, records: list[ChunkRecord]) -> None:
    store.audit_rows.drop_from_sync()
    unclaimed, changes = set[str](), dict[tuple[str, str], tuple[str, str, str]]()
    for row in store.audit_rows.shared([SET_ASIDE, REPLACED, DANGLING]):
        if row["kind"] != SET_ASIDE:
            if row["reason"].startswith(f"{DANGLING}: "):  # A lost pointer: no chunk marks the row that has it.
                continue
            change = row["kind"], row["field"], row["reason"]
            changes[row["path"], change_label(*change)] = change
        unclaimed.add(row["_id"])
    for record in records if unclaimed else ():
        for (path, label), rows in store.ledger.arrays(record.number, "marks").items():
            if label.startswith(SET_ASIDE):
                unclaimed.difference_update(audit_ids(store.name, path, SET_ASIDE, rows).to_pylist())
            elif (path, label) in changes:
                unclaimed.difference_update(change_ids(store.name, path, *changes[path, label], rows).to_pylist())
    store.audit_rows.drop(sorted(unclaimed))
