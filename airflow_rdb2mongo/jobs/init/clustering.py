"""Choose the collections that gain from `clustered="true"` and lose nothing by it.

MongoDB loads and reads back ascending ids faster there. But it finds scattered ids about ten times slower, and those
are what sync asks for when old rows change, and what an application asks for when it follows references.
"""

from airflow_rdb2mongo.columns.schema import INTEGERS
from airflow_rdb2mongo.jobs.init import words
from airflow_rdb2mongo.jobs.init.placement import Placement
from airflow_rdb2mongo.jobs.init.survey import Survey

# Below this the gain is a few seconds at most.
LEAST_ROWS = 100_000
WHY_CLUSTERED = "It is clustered, which loads faster: its name says that rows are only added, and nothing refers to it."


def gains_from_clustering(placement: Placement, survey: Survey) -> bool:
    table = placement.table
    if table.is_view or placement.family or len(table.key) != 1 or table.key[0].kind not in INTEGERS:
        return False
    if placement.referrers or any(relation.parent is table for relation in placement.relations):
        return False
    return survey.lexicon.noun(table.name) in words.ONLY_ADDED and survey.profiler.size(table).rows >= LEAST_ROWS
