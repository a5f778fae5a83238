"""Find polymorphic references: `item_id` beside an `item_type` that names the table which it points at."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from airflow_rdb2mongo.columns.schema import Column, Kind, Table
from airflow_rdb2mongo.jobs.init import words
from airflow_rdb2mongo.jobs.init.naming import can_be_listed
from airflow_rdb2mongo.jobs.init.placement import Placement
from airflow_rdb2mongo.jobs.init.profiler import TEXT_ROWS
from airflow_rdb2mongo.jobs.init.relations import Relation, comparable, confirmed, without_key_word
from airflow_rdb2mongo.jobs.init.survey import Survey
from airflow_rdb2mongo.sources import contents
from airflow_rdb2mongo.sources.profiling import Join


@dataclass(frozen=True)
class Target:
    """`shown` are the columns that are worth a copy: the key, and what the row is called."""

    relation: Relation
    when: str
    shown: tuple[Column, ...]


@dataclass(frozen=True)
class Polymorphic:
    kind: Column
    key: Column
    targets: list[Target]


def polymorphic_references(placement: Placement, survey: Survey) -> Iterator[Polymorphic]:
    table, split = placement.table, survey.lexicon.words
    declared = {own for key in table.foreign_keys for own, _ in key.pairs}
    kinds = {
        split(column.name)[:-1]: column
        for column in table.columns
        if column.kind is Kind.TEXT and split(column.name)[-1] in words.TYPES
    }
    for key in () if table.is_view else table.columns:
        stem = without_key_word(split(key.name))
        # A column that is unique by itself would make the other table's rows belong to this one's.
        is_free = key.name not in declared and not table.is_unique((key,))
        if stem and stem != split(key.name) and stem in kinds and is_free:
            yield Polymorphic(kinds[stem], key, list(_targets(table, kinds[stem], key, survey)))


def _targets(table: Table, kind: Column, key: Column, survey: Survey) -> Iterator[Target]:
    values = defaultdict(list)
    for value in contents.class_names(survey.source, table, kind, TEXT_ROWS):
        if name := _named_table(value, survey.placements, survey.lexicon):
            values[name].append(value)
    for name, spellings in values.items():
        other = survey.placements[name].table
        if len(other.key) == 1 and comparable(key, other.key[0]) and can_be_listed((key, *other.key)):
            when = contents.is_among(survey.source.sql, kind, spellings, survey.is_mysql)
            for relation in confirmed(Join(table, (key,), other, other.key), survey.profiler, when):
                yield Target(relation, when, (*other.key, *_label(other, survey.lexicon)))


def _named_table(value: str, placements: Mapping[str, Placement], lexicon: words.Lexicon) -> str | None:
    """`Post`, `Blog::Post` and `App\\Models\\Post` name `posts`, or `blog_posts`. A tie names none."""
    wanted, fits = lexicon.subject(value), defaultdict(list)
    for name, placement in placements.items():
        subject = lexicon.subject(name)
        length = min(len(subject), len(wanted))
        if subject[-length:] == wanted[-length:] and not placement.family:
            fits[length, -len(subject)].append(name)
    best = fits[max(fits)] if fits else []
    return best[0] if len(best) == 1 else None


def _label(table: Table, lexicon: words.Lexicon) -> list[Column]:
    own = set(lexicon.subject(table.name))
    texts = [c for c in table.columns if c.kind is Kind.TEXT and c not in table.key and can_be_listed((c,))]
    named = [(column, lexicon.words(column.name)) for column in texts]
    return [c for label in words.LABELS for c, name in named if name[-1] == label and own.issuperset(name[:-1])][:1]
