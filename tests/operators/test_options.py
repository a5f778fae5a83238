"""Options that a user's own DAG gives an operator."""

import json
import os
import subprocess
import sys

REFUSALS = [
    ("PlanOperator", {"options": {"verify": 1}}, '"verify" must be true or false'),
    ("PlanOperator", {"options": {"chunk_rows": "5k"}}, '"chunk_rows" must be a whole number'),
    ("PlanOperator", {"options": {"max_chunks": 0}}, '"max_chunks" must be a whole number'),
    ("SyncOperator", {"options": {"recout": True}}, 'Did you mean "recount"'),
    ("SyncOperator", {"options": {"repair": "yes"}}, '"repair" must be true or false'),
    ("CutoverOperator", {"accept_rejects": "y"}, '"accept_rejects" must be true or false'),
]
WORK = """import json, sys
from airflow_rdb2mongo import errors, operators
for name, given, _ in json.load(sys.stdin):
    try:
        getattr(operators, name)(task_id="task", mapping="m.xml", **given).work(None)
    except errors.UsageError as error:
        print("refused:", error)
"""


def test_an_option_that_is_not_understood_is_refused(tmp_path):
    env = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", WORK], input=json.dumps(REFUSALS), env=env, text=True)
    said = [line for line in printed.splitlines() if line.startswith("refused:")]
    for (_, _, message), line in zip(REFUSALS, said, strict=True):
        assert message in line
