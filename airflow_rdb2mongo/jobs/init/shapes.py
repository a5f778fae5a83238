"""Choose a simpler shape than an array of rows for an embedded table: a pivot, or an array of values."""

from dataclasses import dataclass

from airflow_rdb2mongo.columns.schema import INTEGERS, Column, Kind
from airflow_rdb2mongo.jobs.init import words
from airflow_rdb2mongo.jobs.init.embed_candidates import EmbedCandidate, key_and_value
from airflow_rdb2mongo.jobs.init.naming import can_be_listed
from airflow_rdb2mongo.jobs.init.placement import Placement
from airflow_rdb2mongo.jobs.init.profiler import TEXT_ROWS
from airflow_rdb2mongo.jobs.init.relations import Relation
from airflow_rdb2mongo.jobs.init.survey import Survey
from airflow_rdb2mongo.sources import contents

_ODD_SHARE, _REPEATED_SHARE = 0.05, 0.2
# In any other, a key may have no Unicode form, which no condition shows.
_CHARSETS = (None, "utf8", "utf8mb3", "utf8mb4", "latin1")


@dataclass(frozen=True)
class Pivot:
    """`value` is None where a row has more to keep. `where` holds if the key can name a field."""

    key: Column
    value: Column | None
    where: str
    note: str
    # The note on the rows that do not meet `where`.
    other_rows: str

    @property
    def elsewhere(self) -> str:
        return f"({self.where}) IS NOT TRUE"


def pivot_of(part: Placement, relation: Relation, survey: Survey) -> Pivot | str:
    """Otherwise why not, if it looks like a key/value table."""
    table = part.table
    key, value = key_and_value(relation, survey.lexicon) or (_locale(relation, survey.lexicon), None)
    if not key or part.parts or relation.is_one_to_one or key.charset not in _CHARSETS or not can_be_listed((key,)):
        return ""
    if any(key in each.columns for each in part.relations) and survey.is_mysql:
        return ""  # Its spelling may not be that of the row which it refers to.
    where = contents.names_a_field(survey.source.sql, key, survey.is_mysql)
    use = contents.key_use(survey.source, relation, key, where, TEXT_ROWS)
    if use.odd > _ODD_SHARE * use.rows:
        return f"Not a pivot, as {use.odd:,} of {use.rows:,} sampled keys cannot name a field."
    if use.repeats > _REPEATED_SHARE * use.rows:
        return f"Not a pivot, as {use.repeats:,} of {use.rows:,} sampled rows repeat a key of their parent."
    note = f"A field for each {key.name}."
    if not table.is_unique((*relation.columns, key)):
        note += " One that a parent repeats holds an array."
    rest = [column.name for column in table.columns if column not in (*relation.columns, key, value)]
    if value and rest:
        kept = ", ".join(rest)
        note += f' Each holds its row, to keep {kept}; if nothing needs that, add value="{value.name}".'
    other_rows = (
        f"For rows of {part.name} whose {key.name} cannot name a field, such as NULL or a.b: "
        f"{use.odd:,} of the {use.rows:,} that were read."
    )
    return Pivot(key, value if value and not rest and can_stand_alone(value) else None, where, note, other_rows)


def can_stand_alone(column: Column) -> bool:
    """Whether `value` can name it. Microseconds need a field beside it."""
    return can_be_listed((column,)) and not column.holds_micros


def has_exact_join(relation: Relation) -> bool:
    """The child's join columns can hold nothing but the parent's very values."""
    return all(column.kind in (*INTEGERS, Kind.UUID) for column in relation.columns)


def _locale(relation: Relation, lexicon: words.Lexicon) -> Column | None:
    """The column that tells a parent's translations apart."""
    table = relation.child
    named = (c for c in table.columns if c.kind is Kind.TEXT and words.LOCALES.issuperset(lexicon.words(c.name)))
    return next((column for column in named if table.is_unique((*relation.columns, column))), None)


def label_of(candidate: EmbedCandidate, survey: Survey) -> Column | None:
    """For a plain link table: the name that can stand for the far side's key, as a tag's can, with nothing lost."""
    relation = candidate.far_side
    if not (relation and relation.is_guaranteed and relation.is_joinable and has_exact_join(relation)):
        return None
    table, lexicon = relation.parent, survey.lexicon
    if lexicon.noun(table.name) not in words.LOOKUPS or survey.placements[table.name].family:
        return None
    if survey.profiler.changes_unlogged(table):
        return None
    own = {column.name.lower() for column in relation.child.columns}
    for column in table.columns:
        is_label = column.kind is Kind.TEXT and lexicon.words(column.name)[-1] in words.LABELS
        if is_label and table.is_unique((column,)) and not column.nullable and can_stand_alone(column):
            sample = survey.profiler.fan_out(relation)
            is_safe = sample.is_whole and not sample.seen.dangling and column.name.lower() not in own
            return column if is_safe and not survey.placements[relation.child.name].family else None
    return None
