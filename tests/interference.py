"""Interfere with a command at random steps: change its source, or kill it."""

from contextlib import suppress

from airflow_rdb2mongo.engine.throttle import Throttle
from airflow_rdb2mongo.targets.mongo.documents import MongoDocuments
from airflow_rdb2mongo.targets.mongo.ledger.collection import MongoCollectionLedger
from airflow_rdb2mongo.targets.mongo.ledger.database import MongoLedger
from airflow_rdb2mongo.targets.mongo.ledger.patches import MongoPatches
from tests.world import cli

WRITES = {
    MongoCollectionLedger: ("save", "amend", "add", "note_outdated", "save_totals", "add_to_totals"),
    MongoLedger: ("save_states", "add_first_chunks"),
    MongoPatches: ("add", "discard"),
    MongoDocuments: ("insert", "replace", "delete"),
}


class Killed(BaseException):
    """Stands for SIGKILL: no `except Exception` catches it."""


class Interference:
    """Changes the source before a chunk or a round is read, and kills the command before or after one of its writes."""

    def __init__(self, monkeypatch, rng, change):
        self.rng, self.change, self.changes_left, self.steps_left = rng, change, 0, None
        take_turn = Throttle.take_turn

        def change_first(*arguments, **named):
            if self.changes_left and rng.random() < 0.6:
                self.changes_left -= 1
                change()
            return take_turn(*arguments, **named)

        monkeypatch.setattr(Throttle, "take_turn", change_first)
        for owner, names in WRITES.items():
            for name in names:
                monkeypatch.setattr(owner, name, self._killable(getattr(owner, name)))

    def _killable(self, write):
        def killable(*arguments, **named):
            self._step()
            result = write(*arguments, **named)
            self._step()
            return result

        return killable

    def _step(self):
        if self.steps_left is not None:
            self.steps_left -= 1
            if self.steps_left < 0:
                raise Killed

    def run(self, arguments, kill_after, changes=4):
        """Gives the command's outcome, or None if it was killed. `kill_after` is a number of steps, or None."""
        self.changes_left, self.steps_left, outcome = changes, kill_after, None
        with self.rng.seeded(), suppress(Killed):
            outcome = cli(*arguments)
        self.changes_left, self.steps_left = 0, None
        return outcome
