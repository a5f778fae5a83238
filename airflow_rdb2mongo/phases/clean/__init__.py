"""Act on what validate found: set rows aside, keep originals, and account for every row."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns import encoder
from airflow_rdb2mongo.columns.named_arrays import Bundle
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, Numbers, mask
from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.model import Use
from airflow_rdb2mongo.phases.clean import audit
from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.phases.clean.row_outcomes import Fate, Fates, decide
from airflow_rdb2mongo.chunks.identity import identities
from airflow_rdb2mongo.phases.clean.references import dangling, lost_pointers
from airflow_rdb2mongo.rules.verdict import Action
from airflow_rdb2mongo.targets.mongo.ledger import audit_rows

# The labels of the row account: the source's own counts; outcomes; and those that ": " and a reason follow.
# Of a shared use's `TOTAL`, the source has `SEARCHED` some or all for the `UNREACHED`, which no row leads to.
TOTAL, SEARCHED, UNREACHED = "total", "searched", "unreached"
MIGRATED, LEFT_OUT, UNREFERENCED = "migrated", "left out", "unreferenced"
SET_ASIDE, REPLACED, CORRECTED = audit_rows.SET_ASIDE, Action.REPLACED.value, Action.CORRECTED.value
DANGLING = "dangling"

_PLAIN_LABELS = {Fate.MIGRATED: MIGRATED, Fate.LEFT_OUT: LEFT_OUT, Fate.UNREFERENCED: UNREFERENCED}


def clean(chunk: Chunk) -> Bundle:
    # A second call, for documents that MongoDB would refuse, must outdate all of the first one's account.
    added: Bundle = {name: array[:0] for name, array in chunk.data.items() if name[1:2] in (("count",), ("mark",))}
    keeping: list[audit.Kept] = []
    fates = decide(chunk)
    failures = [message for use in chunk.top.walk() for message in _blank_failures(chunk, use, fates[use.path])]
    if failures and not chunk.dry:
        raise DataError(failures[0])
    added["blank failures",] = pa.array(failures, TEXT)
    for use in chunk.top.walk():
        own = fates[use.path]
        if not chunk.dry:
            _stop_on_failure(chunk, use, own)
        added[use.path, "fate"] = pa.array(own.of)
        labelled = {label: np.flatnonzero(own.of == fate.value) for fate, label in _PLAIN_LABELS.items()}
        for reason, rows in own.by_reason().items():
            labelled[f"{SET_ASIDE}: {reason}"] = rows
            keeping.append(audit.set_aside_rows(chunk, use, reason, rows))
        _balance(chunk, use, labelled)
        labelled |= _changes(chunk, use, own, keeping) | _filled_blanks(chunk, use, own, keeping)
        added |= _marks(chunk, use, labelled) if use.shared else _counts(chunk, use, labelled)
        for child in use.children:
            added |= _dangling(chunk, use, child, fates, keeping)
    return added | _source_counts(chunk) | audit.to_bundle(keeping)


def imbalance(use: Use, found: str) -> DataError:
    return DataError(
        f'The rows of "{use.table.name}" do not balance: {found}. The chunk was not written. '
        "This is a fault in rdb2mongo, not in the data: please report it."
    )


def blank_failures(chunk: Chunk) -> list[str]:
    """What would have stopped a run, in a dry one."""
    return [str(message) for message in chunk.data["blank failures",].to_pylist()]


def counts(chunk: Chunk) -> list[tuple[str, str, int]]:
    """The chunk's account as (path, label, rows)."""
    return [
        (name[0], name[2], array[0].as_py())
        for name, array in chunk.data.items()
        if name[1:2] == ("count",) and len(array)
    ]


def marks(chunk: Chunk) -> Bundle:
    """The identities of shared rows, by (path, label)."""
    return {(name[0], name[2]): array for name, array in chunk.data.items() if name[1:2] == ("mark",) and len(array)}


def _source_counts(chunk: Chunk) -> Bundle:
    path, data = chunk.top.path, chunk.data
    found = {TOTAL: data.get((path, "total" if chunk.is_sweep else "counted"))}
    if (path, "unreached") in data:
        found |= {SEARCHED: found[TOTAL], UNREACHED: data[path, "unreached"]}
    return {(path, "count", label): count for label, count in found.items() if count is not None}


def _balance(chunk: Chunk, use: Use, outcomes: dict[str, Numbers]) -> None:
    counted = int(chunk.numbers(use, "counted")[0])
    settled = sum(chunk.stands_for(use, rows) for rows in outcomes.values()) + int(chunk.numbers(use, "unread")[0])
    if settled != counted:
        raise imbalance(use, f"the source counted {counted:,} in a chunk, and {settled:,} have an outcome")


def _stop_on_failure(chunk: Chunk, use: Use, own: Fates) -> None:
    for (number, action, rule), found in chunk.each(use, "found"):
        rows = found.to_numpy()
        if action == Action.FAILED and len(rows := rows[own.of[rows] == Fate.SET_ASIDE]):
            raise DataError(_failure(chunk, use, int(rows[0]), use.fields[int(number)].name, rule))


def _blank_failures(chunk: Chunk, use: Use, own: Fates) -> Iterator[str]:
    for finding, rows in own.blanks:
        if finding.action is Action.FAILED and len(rows := rows[own.of[rows] == Fate.SET_ASIDE]):
            yield _failure(chunk, use, int(rows[0]), finding.field.name, finding.rule)


def _failure(chunk: Chunk, use: Use, row: int, field: str, rule: str) -> str:
    return (
        f'In "{use.table.name}", the row {audit.show_key(chunk, use, row)} has a "{field}" that fails {rule}, '
        'and the mapping says else="fail". Mend the row or the rule, and run again.'
    )


def _changes(chunk: Chunk, use: Use, own: Fates, keeping: list[audit.Kept]) -> dict[str, Numbers]:
    """Only values that reach a document count as changed."""
    labelled = {}
    for (number, action, rule), found in chunk.each(use, "found"):
        rows, name = found.to_numpy(), use.fields[int(number)].name
        migrated = own.of[rows] == Fate.MIGRATED
        if action in (REPLACED, CORRECTED) and migrated.any():
            labelled[f"{action}: {name}: {rule}"] = rows[migrated]
            if (values := chunk.data.get((use.path, "original", number, action, rule))) is not None:
                migrated, rows = migrated[: len(values)], rows[: len(values)]
                keeping.append(
                    audit.originals(
                        chunk, use, action, name, rule, rows[migrated], values.filter(migrated), action == CORRECTED
                    )
                )
    return labelled


def _filled_blanks(chunk: Chunk, use: Use, own: Fates, keeping: list[audit.Kept]) -> dict[str, Numbers]:
    """A merged table has no row to count these under, so they are its parent's."""
    labelled = {}
    for finding, rows in own.blanks:
        if finding.action is Action.REPLACED and len(rows := rows[own.of[rows] == Fate.MIGRATED]):
            labelled[f"{REPLACED}: {finding.field.name}: {finding.rule}"] = rows
            nulls = encoder.nulls(len(rows)).tagged()
            keeping.append(audit.originals(chunk, use, REPLACED, finding.field.name, finding.rule, rows, nulls, False))
    return labelled


def _dangling(chunk: Chunk, parent: Use, use: Use, fates: dict[str, Fates], keeping: list[audit.Kept]) -> Bundle:
    added: Bundle = {}
    for found in dangling(chunk, parent, use, fates):
        label = f"{DANGLING}: {found.reason}"
        if parent.shared:
            ends = [audit.row_identities(chunk, parent, found.parents)]
            if found.rows is not None:
                ends.append(audit.row_identities(chunk, use, found.rows))
            added[use.path, "mark", label] = pc.unique(identities([end.cast(BYTES) for end in ends], numbered=False))
        else:
            added[use.path, "count", label] = pa.array([len(found.parents)])
        if (pointers := lost_pointers(chunk, parent, use, found)) is not None:
            name = ".".join(use.joined.name)
            keeping.append(audit.originals(chunk, parent, REPLACED, name, label, found.parents, pointers, False))
    return added


def _counts(chunk: Chunk, use: Use, labelled: dict[str, Numbers]) -> Bundle:
    totals = {label: chunk.stands_for(use, rows) for label, rows in labelled.items()}
    totals[LEFT_OUT] += int(chunk.numbers(use, "unread")[0])
    return {(use.path, "count", label): pa.array([count]) for label, count in totals.items() if count}


def _marks(chunk: Chunk, use: Use, labelled: dict[str, Numbers]) -> Bundle:
    """Other chunks may hold the same rows, so the account needs to know which rows, not just how many."""
    everyone = audit.row_identities(chunk, use, np.arange(chunk.size(use)))
    marked = {label: everyone.take(rows) for label, rows in labelled.items()}
    if (reachable := chunk.data.get((use.path, "unread-keys"))) is not None:
        marked[LEFT_OUT] = pa.concat_arrays([marked[LEFT_OUT], reachable.filter(~mask(pc.is_in(reachable, everyone)))])
    return {(use.path, "mark", label): pc.unique(rows) for label, rows in marked.items() if len(rows)}
