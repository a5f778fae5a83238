"""What rules decide about a column."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.fragments import Mask


class RuleError(ValueError):
    """The rule cannot be applied to values of this type, whatever they are."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Action(StrEnum):
    CORRECTED = "corrected"
    REPLACED = "replaced"
    DANGLING = "dangling"
    REJECTED = "rejected"
    FAILED = "failed"


@dataclass(frozen=True)
class Finding:
    action: Action
    rule: str
    rows: Mask


@dataclass(frozen=True)
class Verdict:
    """The values as they will be stored, and the rows in which they were not valid as they stood."""

    cells: Cells
    findings: tuple[Finding, ...] = ()
    # Before any rule: the rows whose stored value could not be read, which the field's `else` has yet to decide.
    no_value: Mask | None = None

    @staticmethod
    def of(cells: Cells, corrections: dict[str, Mask]) -> "Verdict":
        return Verdict(
            cells, tuple(Finding(Action.CORRECTED, how, rows) for how, rows in corrections.items() if rows.any())
        )

    @property
    def rejected(self) -> Mask:
        fatal = [found.rows for found in self.findings if found.action in (Action.REJECTED, Action.FAILED)]
        rows: Mask = np.logical_or.reduce([np.zeros(len(self.cells), bool), *fatal])
        return rows

    def except_in(self, rows: Mask) -> "Verdict":
        findings = (replace(found, rows=found.rows & ~rows) for found in self.findings)
        return Verdict(self.cells, tuple(found for found in findings if found.rows.any()))

    def then(self, later: "Verdict") -> "Verdict":
        """Once a value is rejected, later rules have nothing to say about it."""
        return Verdict(later.cells, self.findings + later.except_in(self.rejected).findings)
