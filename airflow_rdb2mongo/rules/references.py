"""`refers`: store the `_id` of the document that a value leads to."""

from datetime import tzinfo

import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.fragments import mask
from airflow_rdb2mongo.mapping.model import Field
from airflow_rdb2mongo.rules.checks import fall_back
from airflow_rdb2mongo.rules.verdict import Action, Finding, Verdict


def resolve_references(field: Field, verdict: Verdict, sent: Cells, ids: pa.Array, zone: tzinfo) -> Verdict:
    """After the field's other rules. `ids` are finished BSON values, and null where there is no document."""
    assert field.refers is not None
    rule, cells = f'refers="{field.refers.collection}"', verdict.cells
    # A value that a rule has made null, such as a 0 that stood for none, refers to nothing.
    absent = sent.is_null | cells.is_null
    ids = pc.if_else(absent, pa.scalar(None, ids.type), ids)
    dangling = mask(ids.is_null()) & ~absent
    found = Cells(cells.values, ids if cells.overrides is None else pc.coalesce(ids, cells.overrides))
    if not dangling.any():
        return verdict.then(Verdict(found))
    if field.refers.otherwise is None:
        return verdict.then(Verdict(found, (Finding(Action.DANGLING, f"{rule} finds no document", dangling),)))
    return verdict.then(fall_back(field.refers.otherwise, field.default, rule, dangling, found, zone))
