"""Each folder of `cases` is one hazard: `source.sql`, `mapping.xml`, and `expected.json` or `error.txt`.

`error.txt` has the exit status, then on each line something that the output must say.
"""

import pytest
from bson import json_util

from tests.world import ROOT

CASES = sorted((ROOT / "tests" / "cases").iterdir())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(each_world, case):
    each_world.sql((case / "source.sql").read_text())
    each_world.path.write_text((case / "mapping.xml").read_text().replace("DATABASE", each_world.name))
    if (case / "error.txt").exists():
        status, *phrases = (case / "error.txt").read_text().splitlines()
        said = each_world.cli("run", status=int(status.removeprefix("exit "))).text
        assert [phrase for phrase in phrases if phrase not in said] == [], said
        return
    each_world.run("--chunk-rows", 1)
    for collection, documents in json_util.loads((case / "expected.json").read_text()).items():
        each_world.assert_holds(collection, documents)
    assert each_world.run().writes == (0, 0, 0)
