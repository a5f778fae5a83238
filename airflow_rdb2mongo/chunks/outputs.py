"""What each of the phases extract, validate, clean and nest adds to a chunk.

Rows are named by their positions among the rows that extract read for their table node.
"""

from dataclasses import dataclass, field
from enum import IntEnum

import pyarrow as pa

from airflow_rdb2mongo.chunks.built import Built
from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.fragments import Numbers
from airflow_rdb2mongo.results import Problem
from airflow_rdb2mongo.rules.verdict import Action


@dataclass(frozen=True)
class Extracted:
    """The rows of one table node, with those of one parent side by side."""

    # By name, as the source sent them.
    columns: dict[str, pa.Array]
    # The source's count of the rows, and how many of those a `where` or a NULL group kept out.
    counted: int
    unread: int
    # Below a parent: where each group of rows starts (the last group is empty), and the group of each parent row.
    groups: Numbers | None = None
    slots: Numbers | None = None
    # Of a shared node with unread rows: the identities of all its rows, read or not.
    all_ids: "pa.Array | None" = None
    # The parent's rows whose pointer is not NULL and matches no row.
    missing: Numbers | None = None
    # The parent's rows in which the node's `when` does not hold.
    skipped: Numbers | None = None
    # Of an aggregate: the identity of each group, which `with_sizes` made.
    group_ids: "pa.Array | None" = None
    # In an orphan scan: the rows in the whole range, and how many of them no chunk reads.
    total: int | None = None
    unreached: int | None = None
    # In an aggregate's orphan scan: the rows without a parent that meet its `where`, and those that do not.
    orphans: tuple[int, int] | None = None


@dataclass(frozen=True)
class Found:
    """The rows in which a rule acted on the field at `position`. `originals` may cover only the first of them."""

    position: int
    action: Action
    rule: str
    rows: Numbers
    originals: Cells | None


@dataclass(frozen=True)
class Validated:
    """What the rules and the <python> functions make of one table node's rows."""

    # By the field's position. A field that is its column unchanged is not here.
    values: dict[int, Cells] = field(default_factory=dict)
    found: list[Found] = field(default_factory=list)
    # From the functions: their columns, the field that each of those was before, and the rows that they left out.
    returned: dict[str, Cells] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    dropped: Numbers | None = None


class RowOutcome(IntEnum):
    """A row that has several outcomes, under several parents, is accounted under the lowest."""

    MIGRATED = 0
    SET_ASIDE = 1
    LEFT_OUT = 2
    UNREFERENCED = 3


@dataclass(frozen=True)
class Audited:
    """Rows of one table node that the ledger is to list for one reason. Where a value was changed, `field` names it."""

    path: str
    rows: Numbers
    ids: pa.Array
    kind: str
    reason: str
    field: str | None = None
    # The values before the change: one column, or the several of a join. None where they may not be stored.
    originals: dict[str, Cells] | None = None


@dataclass(frozen=True)
class Cleaned:
    """What becomes of each row, and the chunk's share of the row account."""

    # By path, a `RowOutcome` for each row.
    outcomes: dict[str, Numbers]
    audited: list[Audited]
    # By path and label. Other chunks may hold a shared node's rows too, so those are named instead of counted.
    counts: dict[tuple[str, str], int]
    shared_ids: dict[tuple[str, ...], pa.Array]
    # In a dry run: the failures of merged tables without a match, which would have stopped a real one.
    blank_failures: list[str]


@dataclass(frozen=True)
class Nested:
    """The documents, and what the ledger records beside them."""

    built: Built
    # By reason, the root rows whose documents MongoDB would refuse. Those are not in `built`.
    refused: dict[str, Numbers] = field(default_factory=dict)
    # For each document that is too large, its size and its problem.
    too_large: list[tuple[int, Problem]] = field(default_factory=list)
    # Their ids, and their BSON in two parts: the fields that are searched, and those that may be large.
    audit_rows: "tuple[pa.Array, pa.Array, pa.Array] | None" = None
    # Where rows can move between chunks, a checksum of the ids of the root rows that gave no document.
    passed_over: str = ""
