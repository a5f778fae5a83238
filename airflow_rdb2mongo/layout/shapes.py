"""What the layout and `clean` need to know of each way to embed a table. `phases.nest.shapes` builds each."""

from dataclasses import dataclass

from airflow_rdb2mongo.mapping.model import Shape


@dataclass(frozen=True)
class ShapeTraits:
    # A parent may have one row at most.
    one_row: bool = False
    # It is stored as an array, which limits the indexes on it.
    is_array: bool = False
    # It has no field of its own: its fields stand among the parent's, and its rules apply even where it has no row.
    is_merged: bool = False


TRAITS: dict[Shape, ShapeTraits] = {
    "array": ShapeTraits(is_array=True),
    "object": ShapeTraits(one_row=True),
    "merge": ShapeTraits(one_row=True, is_merged=True),
    "pivot": ShapeTraits(),
    "aggregate": ShapeTraits(),
}
