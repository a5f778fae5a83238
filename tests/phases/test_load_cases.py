"""The table by which a load decides what to do with a document."""

import numpy as np
import pyarrow as pa
import pytest

from airflow_rdb2mongo.phases.load.cases import WRITTEN, Case, decide


@pytest.mark.parametrize(
    ("recorded", "stored", "flag", "case", "is_written"),
    [
        (None, None, "", Case.NEW, True),
        (None, None, "not adopted", Case.NOT_ADOPTED, False),
        ("built", None, "protected", Case.UNCHANGED, False),
        ("old", "built", "protected", Case.ARRIVED, False),
        ("old", "old", "protected", Case.CHANGED, True),
        ("old", "other", "", Case.DAMAGED, True),
        ("old", None, "", Case.DAMAGED, True),
        ("old", "other", "protected", Case.SOMEONE_ELSES, False),
        ("old", None, "protected", Case.SOMEONE_ELSES, False),
    ],
)
def test_each_case(recorded, stored, flag, case, is_written):
    digests = (pa.array([each], pa.string()) for each in ("built", recorded, stored))
    [found] = decide(*digests, np.array([flag == "protected"]), np.array([flag == "not adopted"]))
    assert (found, found in WRITTEN) == (case, is_written)
