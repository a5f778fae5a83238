"""Changes to the source and kills, at random steps of a command."""

from contextlib import suppress

from airflow_rdb2mongo.engine.throttle import Throttle
from airflow_rdb2mongo.targets.mongo.documents import MongoDocuments
from airflow_rdb2mongo.targets.mongo.ledger.collection import MongoCollectionLedger
from airflow_rdb2mongo.targets.mongo.ledger.patches import MongoPatches
from tests.world import cli

WRITES = {
    MongoCollectionLedger: ("save", "amend", "add", "save_head", "note_outdated", "save_totals", "add_to_totals"),
    MongoPatches: ("add", "discard"),
    MongoDocuments: ("insert", "replace", "delete"),
}


class Killed(BaseException):
    pass


class Weather:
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
                monkeypatch.setattr(owner, name, self._mortal(getattr(owner, name)))

    def _mortal(self, write):
        def mortal(*arguments, **named):
            self._step()
            result = write(*arguments, **named)
            self._step()
            return result

        return mortal

    def _step(self):
        if self.steps_left is not None:
            self.steps_left -= 1
            if self.steps_left < 0:
                raise Killed

    def endure(self, arguments, steps, changes=4):
        """Gives the command's outcome, unless it was killed."""
        self.changes_left, self.steps_left, outcome = changes, steps, None
        with suppress(Killed):
            outcome = cli(*arguments)
        self.changes_left, self.steps_left = 0, None
        return outcome
