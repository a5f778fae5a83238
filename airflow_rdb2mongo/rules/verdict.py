"""What rules decide about a column."""

from dataclasses import dataclass
from enum import StrEnum

from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.pieces import Mask


class RuleError(ValueError):
    """The rule cannot be applied to values of this type, whatever they are."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Action(StrEnum):
    CORRECTED = "corrected"
    REPLACED = "replaced"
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

    def then(self, later: "Verdict") -> "Verdict":
        return Verdict(later.cells, self.findings + tuple(found for found in later.findings if found.rows.any()))
