"""What the target and its ledger say of many collections. Each kind of fact is read for all at once, when asked for."""

from collections.abc import Iterable
from functools import cached_property

from airflow_rdb2mongo.ledger.checkpoints import SyncCheckpoint
from airflow_rdb2mongo.ledger.parts import KnownPart
from airflow_rdb2mongo.ledger.states import CollectionState
from airflow_rdb2mongo.mapping.part_names import stored_in
from airflow_rdb2mongo.targets.base import Target


class Glance:
    """It is never read again, so it serves one step. `thorough` reads all of each ledger to find its flaws."""

    def __init__(self, target: Target, names: Iterable[str], thorough: bool = False) -> None:
        self.target, self.names, self._thorough = target, list(names), thorough

    @cached_property
    def states(self) -> dict[str, CollectionState]:
        return self.target.ledger.states(self.names)

    @cached_property
    def checkpoints(self) -> dict[str, SyncCheckpoint]:
        return self.target.ledger.checkpoints.read(self.names)

    @cached_property
    def uuids(self) -> dict[str, bytes]:
        return self.target.uuids(self.names)

    @cached_property
    def handed_over(self) -> set[str]:
        return self.target.handed_over(list(self.uuids))

    @cached_property
    def estimates(self) -> dict[str, int]:
        return dict.fromkeys(self.names, 0) | self.target.estimates(list(self.uuids))

    @cached_property
    def flaws(self) -> dict[str, str]:
        return self.target.ledger.upkeep.find_flaws(list(self.uuids), self._thorough)

    @cached_property
    def with_audit_rows(self) -> set[str]:
        return self.target.ledger.with_audit_rows()

    def bound_state(self, name: str) -> CollectionState | None:
        """Only one that was written for the collection that has this name now."""
        state = self.states.get(name)
        return state if state and state.uuid == self.uuids.get(name) else None

    def is_empty(self, name: str) -> bool:
        return name not in self.uuids or self.target.store(name).documents.is_empty()

    def parts(self, name: str) -> dict[str, KnownPart]:
        """All that the ledger has of its collection."""
        return self._parts.get(stored_in(name), {})

    def siblings(self, name: str) -> dict[str, KnownPart]:
        """The other parts, but not those whose documents went when the collection was dropped."""
        others = {other: part for other, part in self.parts(name).items() if other != name and part.uuid}
        return {other: part for other, part in others.items() if part.uuid == self.uuids.get(name)}

    @cached_property
    def _parts(self) -> dict[str, dict[str, KnownPart]]:
        found: dict[str, dict[str, KnownPart]] = {}
        for name, part in self.target.ledger.parts(self.names).items():
            found.setdefault(stored_in(name), {})[name] = part
        return found
