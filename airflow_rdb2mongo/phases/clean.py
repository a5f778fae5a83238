"""Act on what validate found: set rows aside, keep originals, and account for every row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.bundle import Bundle
from airflow_rdb2mongo.columns.pieces import Numbers, mask
from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.model import Use
from airflow_rdb2mongo.phases import kept
from airflow_rdb2mongo.phases.chunk import Chunk
from airflow_rdb2mongo.phases.fates import Fate, Fates, decide
from airflow_rdb2mongo.rules.verdict import Action
from airflow_rdb2mongo.target import kept_rows

# The labels of the row account. The last three are followed by ": " and a reason.
TOTAL, MIGRATED, LEFT_OUT, UNREFERENCED = "total", "migrated", "left out", "unreferenced"
SET_ASIDE, REPLACED, CORRECTED = kept_rows.SET_ASIDE, Action.REPLACED.value, Action.CORRECTED.value

_PLAIN_LABELS = {Fate.MIGRATED: MIGRATED, Fate.LEFT_OUT: LEFT_OUT, Fate.UNREFERENCED: UNREFERENCED}


def clean(chunk: Chunk) -> Bundle:
    # A second call, for documents that MongoDB would refuse, must outdate all of the first one's account.
    added: Bundle = {name: array[:0] for name, array in chunk.data.items() if name[1:2] in (("count",), ("mark",))}
    keeping: list[kept.Kept] = []
    fates = decide(chunk)
    for use in chunk.top.walk():
        own = fates[use.path]
        if not chunk.dry:
            _stop_on_failure(chunk, use, own)
        added[use.path, "fate"] = pa.array(own.of)
        labelled = {label: np.flatnonzero(own.of == fate.value) for fate, label in _PLAIN_LABELS.items()}
        for reason, rows in own.by_reason().items():
            labelled[f"{SET_ASIDE}: {reason}"] = rows
            keeping.append(kept.set_aside_rows(chunk, use, reason, rows))
        labelled |= _changes(chunk, use, own, keeping)
        added |= _marks(chunk, use, labelled) if use.shared else _counts(chunk, use, labelled)
        if (use.path, "total") in chunk.data:
            added[use.path, "count", TOTAL] = chunk.data[use.path, "total"]
    return added | kept.to_bundle(keeping)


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


def _stop_on_failure(chunk: Chunk, use: Use, own: Fates) -> None:
    for (number, action, rule), found in chunk.each(use, "found"):
        rows = found.to_numpy()
        if action == Action.FAILED and len(rows := rows[own.of[rows] == Fate.SET_ASIDE]):
            raise DataError(
                f'In "{use.table.name}", the row {kept.show_key(chunk, use, int(rows[0]))} has a '
                f'"{use.fields[int(number)].name}" '
                f'that fails {rule}, and the mapping says else="fail". Mend the row or the rule, and run again.'
            )


def _changes(chunk: Chunk, use: Use, own: Fates, keeping: list[kept.Kept]) -> dict[str, Numbers]:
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
                    kept.originals(
                        chunk, use, action, name, rule, rows[migrated], values.filter(migrated), action == CORRECTED
                    )
                )
    return labelled


def _counts(chunk: Chunk, use: Use, labelled: dict[str, Numbers]) -> Bundle:
    totals = {label: chunk.stands_for(use, rows) for label, rows in labelled.items()}
    totals[LEFT_OUT] += int(chunk.numbers(use, "unread")[0])
    return {(use.path, "count", label): pa.array([count]) for label, count in totals.items() if count}


def _marks(chunk: Chunk, use: Use, labelled: dict[str, Numbers]) -> Bundle:
    """Other chunks may hold the same rows, so the account needs to know which rows, not just how many."""
    everyone = kept.row_identities(chunk, use, np.arange(chunk.size(use)))
    marked = {label: everyone.take(rows) for label, rows in labelled.items() if label != UNREFERENCED}
    if (reachable := chunk.data.get((use.path, "unread-keys"))) is not None:
        marked[LEFT_OUT] = pa.concat_arrays([marked[LEFT_OUT], reachable.filter(~mask(pc.is_in(reachable, everyone)))])
    return {(use.path, "mark", label): pc.unique(rows) for label, rows in marked.items() if len(rows)}
