"""An embed's `limit` counts rows after the rules, so only they can tell whether its first rows were enough.

Every row past the limit is left out, with the rows below it, whatever the rules would make of it. So it need only be
counted.
"""

from contextlib import suppress

import numpy as np

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.chunks.outputs import RowOutcome
from airflow_rdb2mongo.columns.fragments import starts
from airflow_rdb2mongo.errors import DataError
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.phases.validate import outcomes_alone


def fills_the_limit(chunk: Chunk, node: TableNode, most: int) -> bool:
    """Whether each parent that may have more rows than its first `most` has its limit among those."""
    groups = chunk.grouping(node)[0]
    firsts = groups[:-1][np.diff(groups) >= most]
    with suppress(DataError):  # The phase that it belongs to raises it again.
        kept = starts(outcomes_alone(chunk, node).of == RowOutcome.MIGRATED)
        return bool((kept[firsts + most] - kept[firsts] >= (node.joined.limit or 0)).all())
    return False
