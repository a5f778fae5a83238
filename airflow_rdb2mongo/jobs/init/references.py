"""Find the references that the source's `=` resolves, and that MongoDB would not if they were only copied."""

from dataclasses import dataclass

from airflow_rdb2mongo.columns.schema import INTEGERS, Column, Kind
from airflow_rdb2mongo.jobs.init.naming import can_be_listed
from airflow_rdb2mongo.jobs.init.relations import Relation
from airflow_rdb2mongo.jobs.init.survey import Survey

# MongoDB compares numbers by value, whatever their types.
_NUMBERS = (*INTEGERS, Kind.DECIMAL)
_BYTEWISE = ("text default", "text C", "text POSIX", "text ucs_basic")


@dataclass(frozen=True)
class Resolution:
    """The `_id` takes the column's place if it is the same value. Otherwise it stands beside it, so none is lost."""

    relation: Relation
    why: str
    in_place: bool


def resolution(relation: Relation, survey: Survey) -> Resolution | None:
    parent = survey.placements[relation.parent.name]
    if parent.embedding or parent.family or len(relation.columns) > 1:
        return None
    if not (parent.table.is_unique(relation.parent_columns) and can_be_listed(relation.parent_columns)):
        return None
    [own], [other] = relation.columns, relation.parent_columns
    if not (own.sortable and other.sortable):
        return None
    if not parent.table.key:
        return Resolution(relation, "which is an ObjectId", in_place=False) if relation.is_joinable else None
    if relation.parent_columns != parent.table.key:
        return Resolution(relation, f"which is not its {other.name}", in_place=False)
    if other.holds_micros or (own.kind is not other.kind and not (own.kind in _NUMBERS and other.kind in _NUMBERS)):
        return Resolution(relation, "which has another type", in_place=False)
    if own.kind is Kind.TEXT and not (_is_bytewise(own) and _is_bytewise(other)):
        return Resolution(relation, "as it is spelled there: the source's = also takes other spellings", in_place=True)
    return None


def _is_bytewise(column: Column) -> bool:
    """Most of MySQL's binary collations still ignore trailing spaces, but a CHAR has none."""
    collation = column.collation
    if collation is None or collation in _BYTEWISE:
        return True
    return collation.endswith(("_nopad_bin", "_0900_bin")) or (
        collation.endswith("_bin") and column.type_name == "char"
    )
