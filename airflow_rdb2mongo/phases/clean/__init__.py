"""Phase 3: act on what validate found: set rows aside, keep originals, and account for every row."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.identity import identities
from airflow_rdb2mongo.chunks.outputs import Cleaned, RowOutcome
from airflow_rdb2mongo.chunks.row_keys import row_identities, show_key
from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.fragments import BYTES, Numbers, mask
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.ledger import audit as audit_kinds
from airflow_rdb2mongo.phases.clean import audit
from airflow_rdb2mongo.phases.clean.references import dangling, lost_pointers
from airflow_rdb2mongo.phases.clean.row_outcomes import decide
from airflow_rdb2mongo.phases.validate.outcomes import RowOutcomes
from airflow_rdb2mongo.phases.validate.pivots import entries, pivot_keys
from airflow_rdb2mongo.rules.verdict import Action

# The labels of the row account. First the source's own counts: of a shared node's `TOTAL` rows, it has `SEARCHED`
# some or all for the `UNREACHED`, which no parent leads to. The last four labels are followed by ": " and a reason.
TOTAL, SEARCHED, UNREACHED = "total", "searched", "unreached"
MIGRATED, LEFT_OUT, UNREFERENCED = "migrated", "left out", "unreferenced"
SET_ASIDE, REPLACED, CORRECTED = audit_kinds.SET_ASIDE, Action.REPLACED.value, Action.CORRECTED.value
DANGLING = Action.DANGLING.value

_PLAIN_LABELS = {RowOutcome.MIGRATED: MIGRATED, RowOutcome.LEFT_OUT: LEFT_OUT, RowOutcome.UNREFERENCED: UNREFERENCED}


def clean(chunk: Chunk) -> Cleaned:
    """For a chunk that has been nested, it also sets aside the rows whose documents MongoDB would refuse."""
    row_outcomes, nodes = decide(chunk), list(chunk.top.walk())
    failures = [message for node in nodes for message in _blank_failures(chunk, node, row_outcomes[node.path])]
    if failures and not chunk.dry:
        raise DataError(failures[0])
    out = Cleaned({node.path: row_outcomes[node.path].of for node in nodes}, [], {}, {}, failures)
    for node in nodes:
        own = row_outcomes[node.path]
        if not chunk.dry:
            _stop_on_failure(chunk, node, own)
        labelled = {label: np.flatnonzero(own.of == outcome.value) for outcome, label in _PLAIN_LABELS.items()}
        for reason, rows in own.by_reason().items():
            labelled[f"{SET_ASIDE}: {reason}"] = rows
            out.audited.append(audit.set_aside_rows(chunk, node, reason, rows))
        _balance(chunk, node, labelled)
        labelled |= _changes(chunk, node, own, out) | _filled_blanks(chunk, node, own, out)
        labelled |= _repeated_keys(chunk, node, out) if node.link and node.link.key else {}
        if node.shared:
            out.shared_ids.update(_shared_ids(chunk, node, labelled))
        else:
            out.counts.update(_counts(chunk, node, labelled))
        for child in node.children:
            _add_dangling(chunk, node, child, row_outcomes, out)
    out.counts.update(_source_counts(chunk))
    return out


def change_label(kind: str, field: str, rule: str) -> str:
    return f"{kind}: {field}: {rule}"


def imbalance(node: TableNode, found: str) -> DataError:
    return DataError(
        f'The rows of "{node.table.name}" do not balance: {found}. The chunk was not written. '
        "This is a fault in rdb2mongo, not in the data: please report it."
    )


def counts(chunk: Chunk) -> list[tuple[str, str, int]]:
    """The chunk's account as (path, label, rows)."""
    return [(path, label, count) for (path, label), count in chunk.cleaned.counts.items()]


def _source_counts(chunk: Chunk) -> dict[tuple[str, str], int]:
    rows = chunk.extracted[chunk.span.path]
    found = {TOTAL: rows.total if chunk.is_orphan_scan else rows.counted}
    if rows.orphans:
        found[UNREFERENCED], found[LEFT_OUT] = rows.orphans
    if rows.unreached is not None:
        found |= {SEARCHED: found[TOTAL], UNREACHED: rows.unreached}
    return {(chunk.span.path, label): count for label, count in found.items() if count is not None}


def _balance(chunk: Chunk, node: TableNode, outcomes: dict[str, Numbers]) -> None:
    source = chunk.extracted[node.path]
    decided = sum(chunk.stands_for(node, rows) for rows in outcomes.values()) + source.unread
    if decided != source.counted:
        raise imbalance(node, f"the source counted {source.counted:,} in a chunk, and {decided:,} have an outcome")


def _stop_on_failure(chunk: Chunk, node: TableNode, own: RowOutcomes) -> None:
    for found in chunk.validation(node).found:
        if found.action is Action.FAILED and len(rows := found.rows[own.of[found.rows] == RowOutcome.SET_ASIDE]):
            raise DataError(_failure(chunk, node, int(rows[0]), node.fields[found.position].name, found.rule))


def _blank_failures(chunk: Chunk, node: TableNode, own: RowOutcomes) -> Iterator[str]:
    for finding, rows in own.blanks:
        if finding.action is Action.FAILED and len(rows := rows[own.of[rows] == RowOutcome.SET_ASIDE]):
            yield _failure(chunk, node, int(rows[0]), finding.field.name, finding.rule)


def _failure(chunk: Chunk, node: TableNode, row: int, field: str, rule: str) -> str:
    return (
        f'In "{node.table.name}", the row {show_key(chunk, node, row)} has a "{field}" that fails {rule}, '
        'and the mapping says else="fail". Mend the row or the rule, and run again.'
    )


def _changes(chunk: Chunk, node: TableNode, own: RowOutcomes, out: Cleaned) -> dict[str, Numbers]:
    """Only values that reach a document count as changed."""
    labelled = {}
    for found in chunk.validation(node).found:
        name, migrated = node.fields[found.position].name, own.of[found.rows] == RowOutcome.MIGRATED
        if found.action in (REPLACED, CORRECTED, DANGLING) and migrated.any():
            labelled[change_label(found.action.value, name, found.rule)] = found.rows[migrated]
            originals = None if node.total else found.originals  # A total has no one row to be listed under.
            if originals is not None and len(at := np.flatnonzero(migrated[: len(originals)])):
                rows, before = found.rows[at], {name: originals.take(at)}
                out.audited.append(audit.changed_values(chunk, node, found.action, name, found.rule, rows, before))
    return labelled


def _repeated_keys(chunk: Chunk, node: TableNode, out: Cleaned) -> dict[str, Numbers]:
    rows = np.flatnonzero(out.outcomes[node.path] == RowOutcome.MIGRATED)
    if not len(rows):
        return {}
    keys = pivot_keys(chunk, node, lambda merged: out.outcomes[merged.path]).take(rows)
    numbers = entries(keys, np.searchsorted(rows, chunk.grouping(node)[0]))
    label = change_label(CORRECTED, ".".join(node.joined.key), "repeated key, its values made an array")
    return {label: rows[np.bincount(numbers)[numbers] > 1]}


def _filled_blanks(chunk: Chunk, node: TableNode, own: RowOutcomes, out: Cleaned) -> dict[str, Numbers]:
    """A merged table has no row to count these under, so they are its parent's."""
    labelled = {}
    for finding, rows in own.blanks:
        if finding.action is Action.REPLACED and len(rows := rows[own.of[rows] == RowOutcome.MIGRATED]):
            name = finding.field.name
            labelled[change_label(REPLACED, name, finding.rule)] = rows
            before = {name: Cells(pa.nulls(len(rows)))}
            out.audited.append(audit.changed_values(chunk, node, finding.action, name, finding.rule, rows, before))
    return labelled


def _add_dangling(
    chunk: Chunk, parent: TableNode, node: TableNode, row_outcomes: dict[str, RowOutcomes], out: Cleaned
) -> None:
    for found in dangling(chunk, parent, node, row_outcomes):
        label = f"{DANGLING}: {found.reason}"
        if parent.shared:
            ends = [row_identities(chunk, parent, found.parents)]
            if found.rows is not None:
                ends.append(row_identities(chunk, node, found.rows))
            out.shared_ids[node.path, label] = pc.unique(identities([end.cast(BYTES) for end in ends], numbered=False))
        else:
            out.counts[node.path, label] = len(found.parents)
        if (before := lost_pointers(chunk, parent, node, found)) is not None:
            name = ".".join(node.joined.name)
            out.audited.append(audit.changed_values(chunk, parent, Action.REPLACED, name, label, found.parents, before))


def _counts(chunk: Chunk, node: TableNode, labelled: dict[str, Numbers]) -> dict[tuple[str, str], int]:
    totals = {label: chunk.stands_for(node, rows) for label, rows in labelled.items()}
    totals[LEFT_OUT] += chunk.extracted[node.path].unread
    return {(node.path, label): count for label, count in totals.items() if count}


def _shared_ids(chunk: Chunk, node: TableNode, labelled: dict[str, Numbers]) -> NamedArrays:
    read = row_identities(chunk, node, np.arange(chunk.size(node)))
    ids = {label: read.take(rows) for label, rows in labelled.items()}
    if (all_ids := chunk.extracted[node.path].all_ids) is not None:
        ids[LEFT_OUT] = pa.concat_arrays([ids[LEFT_OUT], all_ids.filter(~mask(pc.is_in(all_ids, read)))])
    return {(node.path, label): pc.unique(rows) for label, rows in ids.items() if len(rows)}
