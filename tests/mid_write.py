"""Hold a real server in the middle of a batch of writes, so that a fault strikes there and nowhere else."""

import subprocess
from contextlib import ExitStack, contextmanager, suppress

from pymongo.errors import PyMongoError

from tests.world import wait_for

TEST_COMMANDS = "--setParameter=enableTestCommands=1"
PATIENCE = 300


@contextmanager
def holding(client, point, mode="alwaysOn", **data):
    """Gives a function that tells whether the server has reached the fail point."""
    entered = client.admin.command("configureFailPoint", point, mode=mode, data=data)["count"]

    def is_reached():
        asked = {"waitForFailPoint": point, "timesEntered": entered + 1, "maxTimeMS": 500}
        return client.admin.command(asked, allowable_errors=[50])["ok"]  # 50 says that the time ran out.

    try:
        yield is_reached
    finally:
        with suppress(PyMongoError):  # The server may have been killed.
            client.admin.command("configureFailPoint", point, mode="off")


@contextmanager
def struck_run(world, server):
    """A run of the collection "t". During the block, `server` is held in an insert that follows several others.

    The run must then try again by itself, and end exact.
    """
    log = world.folder / "run.log"
    with ExitStack() as running:
        with holding(server, "hangDuringBatchInsert", {"skip": 3}, nss=f"{world.name}.t") as is_reached:
            output = running.enter_context(log.open("w"))
            command = world.process("run", "--chunk-rows", 200)
            process = running.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
            running.callback(process.kill)
            wait_for(lambda: process.poll() is not None or is_reached(), PATIENCE)
            assert process.poll() is None, log.read_text()
            yield
        assert process.wait(2 * PATIENCE) == 0 and "Trying again" in log.read_text(), log.read_text()
    outcome = world.cli("status", "--json")
    world.assert_matches_oracle(outcome)
    assert outcome.collection["verified"] and outcome.collection["foreign"] == 0
    assert world.db["_rdb2mongo"].count_documents({"lease.token": {"$exists": True}}) == 0
