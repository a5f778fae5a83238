"""The data behind the HTML page: a result, with the mapping's outline, the chunk map and set-aside rows."""

from dataclasses import asdict, dataclass, field
from typing import Any

from airflow_rdb2mongo.mapping.outline import Outline
from airflow_rdb2mongo.report.readiness import Readiness
from airflow_rdb2mongo.results import Result

# A cell of the map that stands for several chunks shows the first of these that any of them is in.
CHUNK_STATES = ("problem", "writing", "waiting", "changed", "loaded", "verified")
MAX_CELLS, MAX_ROWS_SHOWN = 300, 25


@dataclass(frozen=True)
class SetAside:
    """`key` and `row` are extended JSON. `row` is None for a reader who may not see the data."""

    table: str
    reason: str
    key: str
    row: str | None


@dataclass(frozen=True)
class Detail:
    """`cells` is the map of the collection's chunks: the root's in key order, then the counts of its other tables."""

    cells: list[str] = field(default_factory=list)
    chunks_a_cell: int = 1
    set_aside: list[SetAside] = field(default_factory=list)


@dataclass(frozen=True)
class Overview:
    outline: Outline
    result: Result
    details: dict[str, Detail]
    # What the last cutover found, if there has been one.
    readiness: Readiness | None
    max_rows_per_second: int
    made_at: str

    def to_json(self) -> dict[str, Any]:
        return self.result.to_json() | {name: value for name, value in asdict(self).items() if name != "result"}
