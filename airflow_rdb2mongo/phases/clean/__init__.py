"""Act on what validate found: set rows aside, keep originals, and account for every row."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import identities
from airflow_rdb2mongo.columns import encoder
from airflow_rdb2mongo.columns.fragments import BYTES, TEXT, Numbers, mask
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.ledger import audit as audit_kinds
from airflow_rdb2mongo.phases.clean import audit
from airflow_rdb2mongo.phases.clean.references import dangling, lost_pointers
from airflow_rdb2mongo.phases.clean.row_outcomes import RowOutcome, RowOutcomes, decide
from airflow_rdb2mongo.rules.verdict import Action

# The labels of the row account: the source's own counts; outcomes; and those that ": " and a reason follow.
# Of a shared use's `TOTAL`, the source has `SEARCHED` some or all for the `UNREACHED`, which no row leads to.
TOTAL, SEARCHED, UNREACHED = "total", "searched", "unreached"
MIGRATED, LEFT_OUT, UNREFERENCED = "migrated", "left out", "unreferenced"
SET_ASIDE, REPLACED, CORRECTED = audit_kinds.SET_ASIDE, Action.REPLACED.value, Action.CORRECTED.value
DANGLING = "dangling"

_PLAIN_LABELS = {RowOutcome.MIGRATED: MIGRATED, RowOutcome.LEFT_OUT: LEFT_OUT, RowOutcome.UNREFERENCED: UNREFERENCED}


def clean(chunk: Chunk) -> NamedArrays:
    # A second call, for documents that MongoDB would refuse, must outdate all of the first one's account.
    added: NamedArrays = {name: array[:0] for name, array in chunk.data.items() if name[1:2] in (("count",), ("mark",))}
    keeping: list[audit.AuditRow] = []
    row_outcomes = decide(chunk)
    failures = [
        message for node in chunk.top.walk() for message in _blank_failures(chunk, node, row_outcomes[node.path])
    ]
    if failures and not chunk.dry:
        raise DataError(failures[0])
    added["blank failures",] = pa.array(failures, TEXT)
    for node in chunk.top.walk():
        own = row_outcomes[node.path]
        if not chunk.dry:
            _stop_on_failure(chunk, node, own)
        added[node.path, "fate"] = pa.array(own.of)
        labelled = {label: np.flatnonzero(own.of == outcome.value) for outcome, label in _PLAIN_LABELS.items()}
        for reason, rows in own.by_reason().items():
            labelled[f"{SET_ASIDE}: {reason}"] = rows
            keeping.append(audit.set_aside_rows(chunk, node, reason, rows))
        _balance(chunk, node, labelled)
        labelled |= _changes(chunk, node, own, keeping) | _filled_blanks(chunk, node, own, keeping)
        added |= _shared_ids(chunk, node, labelled) if node.shared else _counts(chunk, node, labelled)
        for child in node.children:
            added |= _dangling(chunk, node, child, row_outcomes, keeping)
    return added | _source_counts(chunk) | audit.to_arrays(keeping)


def imbalance(node: TableNode, found: str) -> DataError:
    return DataError(
        f'The rows of "{node.table.name}" do not balance: {found}. The chunk was not written. '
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


def shared_ids(chunk: Chunk) -> NamedArrays:
    """The identities of shared rows, by (path, label)."""
    return {(name[0], name[2]): array for name, array in chunk.data.items() if name[1:2] == ("mark",) and len(array)}


def _source_counts(chunk: Chunk) -> NamedArrays:
    path, data = chunk.top.path, chunk.data
    found = {TOTAL: data.get((path, "total" if chunk.is_orphan_scan else "counted"))}
    if (path, "unreached") in data:
        found |= {SEARCHED: found[TOTAL], UNREACHED: data[path, "unreached"]}
    return {(path, "count", label): count for label, count in found.items() if count is not None}


def _balance(chunk: Chunk, node: TableNode, outcomes: dict[str, Numbers]) -> None:
    counted = int(chunk.numbers(node, "counted")[0])
    settled = sum(chunk.stands_for(node, rows) for rows in outcomes.values()) + int(chunk.numbers(node, "unread")[0])
    if settled != counted:
        raise imbalance(node, f"the source counted {counted:,} in a chunk, and {settled:,} have an outcome")


def _stop_on_failure(chunk: Chunk, node: TableNode, own: RowOutcomes) -> None:
    for (number, action, rule), found in chunk.each(node, "found"):
        rows = found.to_numpy()
        if action == Action.FAILED and len(rows := rows[own.of[rows] == RowOutcome.SET_ASIDE]):
            raise DataError(_failure(chunk, node, int(rows[0]), node.fields[int(number)].name, rule))


def _blank_failures(chunk: Chunk, node: TableNode, own: RowOutcomes) -> Iterator[str]:
    for finding, rows in own.blanks:
        if finding.action is Action.FAILED and len(rows := rows[own.of[rows] == RowOutcome.SET_ASIDE]):
            yield _failure(chunk, node, int(rows[0]), finding.field.name, finding.rule)


def _failure(chunk: Chunk, node: TableNode, row: int, field: str, rule: str) -> str:
    return (
        f'In "{node.table.name}", the row {audit.show_key(chunk, node, row)} has a "{field}" that fails {rule}, '
        'and the mapping says else="fail". Mend the row or the rule, and run again.'
    )


def _changes(chunk: Chunk, node: TableNode, own: RowOutcomes, keeping: list[audit.AuditRow]) -> dict[str, Numbers]:
    """Only values that reach a document count as changed."""
    labelled = {}
    for (number, action, rule), found in chunk.each(node, "found"):
        rows, name = found.to_numpy(), node.fields[int(number)].name
        migrated = own.of[rows] == RowOutcome.MIGRATED
        if action in (REPLACED, CORRECTED) and migrated.any():
            labelled[f"{action}: {name}: {rule}"] = rows[migrated]
            if (values := chunk.data.get((node.path, "original", number, action, rule))) is not None:
                migrated, rows = migrated[: len(values)], rows[: len(values)]
                keeping.append(
                    audit.originals(
                        chunk, node, action, name, rule, rows[migrated], values.filter(migrated), action == CORRECTED
                    )
                )
    return labelled


def _filled_blanks(
    chunk: Chunk, node: TableNode, own: RowOutcomes, keeping: list[audit.AuditRow]
) -> dict[str, Numbers]:
    """A merged table has no row to count these under, so they are its parent's."""
    labelled = {}
    for finding, rows in own.blanks:
        if finding.action is Action.REPLACED and len(rows := rows[own.of[rows] == RowOutcome.MIGRATED]):
            labelled[f"{REPLACED}: {finding.field.name}: {finding.rule}"] = rows
            nulls = encoder.nulls(len(rows)).tagged()
            keeping.append(audit.originals(chunk, node, REPLACED, finding.field.name, finding.rule, rows, nulls, False))
    return labelled


def _dangling(
    chunk: Chunk,
    parent: TableNode,
    node: TableNode,
    row_outcomes: dict[str, RowOutcomes],
    keeping: list[audit.AuditRow],
) -> NamedArrays:
    added: NamedArrays = {}
    for found in dangling(chunk, parent, node, row_outcomes):
        label = f"{DANGLING}: {found.reason}"
        if parent.shared:
            ends = [audit.row_identities(chunk, parent, found.parents)]
            if found.rows is not None:
                ends.append(audit.row_identities(chunk, node, found.rows))
            added[node.path, "mark", label] = pc.unique(identities([end.cast(BYTES) for end in ends], numbered=False))
        else:
            added[node.path, "count", label] = pa.array([len(found.parents)])
        if (pointers := lost_pointers(chunk, parent, node, found)) is not None:
            name = ".".join(node.joined.name)
            keeping.append(audit.originals(chunk, parent, REPLACED, name, label, found.parents, pointers, False))
    return added


def _counts(chunk: Chunk, node: TableNode, labelled: dict[str, Numbers]) -> NamedArrays:
    totals = {label: chunk.stands_for(node, rows) for label, rows in labelled.items()}
    totals[LEFT_OUT] += int(chunk.numbers(node, "unread")[0])
    return {(node.path, "count", label): pa.array([count]) for label, count in totals.items() if count}


def _shared_ids(chunk: Chunk, node: TableNode, labelled: dict[str, Numbers]) -> NamedArrays:
    """Other chunks may hold the same rows, so the account needs to know which rows, not just how many."""
    everyone = audit.row_identities(chunk, node, np.arange(chunk.size(node)))
    marked = {label: everyone.take(rows) for label, rows in labelled.items()}
    if (reachable := chunk.data.get((node.path, "unread-keys"))) is not None:
        marked[LEFT_OUT] = pa.concat_arrays([marked[LEFT_OUT], reachable.filter(~mask(pc.is_in(reachable, everyone)))])
    return {(node.path, "mark", label): pc.unique(rows) for label, rows in marked.items() if len(rows)}
