"""What a status reads of the ledger. With very many chunks, reading their records is nearly all of its time."""

from functools import cached_property

from airflow_rdb2mongo.engine.glance import Glance
from airflow_rdb2mongo.engine.parts.finding import known_names
from airflow_rdb2mongo.ledger.base import Inspection
from airflow_rdb2mongo.ledger.chunks import ChunkRecord
from airflow_rdb2mongo.ledger.lease import LeasePolicy
from airflow_rdb2mongo.targets.base import Target

FOR_THE_MAP = [
    "number",
    "scope",
    "after",
    "pass_number",
    "state",
    "problem_count",
    "clashing",
    "stale",
    "reading",
    "doubted",
]
_FOR_THE_SUMMARY = [
    "version",
    "epoch",
    "documents",
    "inserted",
    "updated",
    "counts",
    "problems",
    "repairs",
    "repair_count",
]


class Reading(Glance):
    """The look for flaws, the summary of an unfinished pass and its map share one reading of the chunks."""

    def __init__(self, target: Target, names: list[str]) -> None:
        super().__init__(target, known_names(names, target.ledger))
        self.controls = target.ledger.controls.read(names)

    @cached_property
    def _inspection(self) -> Inspection:
        unfinished = {name for name, state in self.states.items() if state.result is None}
        return self.target.ledger.upkeep.inspect(list(self.uuids), unfinished, FOR_THE_MAP + _FOR_THE_SUMMARY)

    @cached_property
    def flaws(self) -> dict[str, str]:
        return self._inspection.flaws

    @property
    def unfinished(self) -> dict[str, list[ChunkRecord]]:
        return self._inspection.records

    @cached_property
    def policies(self) -> dict[str, LeasePolicy]:
        return self.target.ledger.leases.policies(self.names)

    @cached_property
    def troubled(self) -> dict[str, list[ChunkRecord]]:
        """The chunks that sync has given up on."""
        outdated = [name for name, state in self.states.items() if state.outdated]
        return self.target.ledger.records(outdated, having=["stale", "problem_count"])
