"""What is known of the source once its tables are placed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from airflow_rdb2mongo.jobs.init.placement import Placement
from airflow_rdb2mongo.jobs.init.profiler import Profiler
from airflow_rdb2mongo.jobs.init.words import Lexicon
from airflow_rdb2mongo.sources import contents
from airflow_rdb2mongo.sources.source import Source
from airflow_rdb2mongo.sources.special_indexes import SpecialIndex


@dataclass(frozen=True)
class Survey:
    lexicon: Lexicon
    profiler: Profiler
    # Each by table.
    placements: Mapping[str, Placement]
    special_indexes: Mapping[str, list[SpecialIndex]]

    @property
    def source(self) -> Source:
        return self.profiler.source

    @property
    def is_mysql(self) -> bool:
        return self.profiler.is_mysql

    def any_row(self, placement: Placement, conditions: Sequence[str]) -> list[bool]:
        """For each condition, whether a row meets it. This reads the table whole, and the rest of its family."""
        found = [contents.any_row(self.source, table, conditions) for table in placement.tables if conditions]
        return list(map(any, zip(*found, strict=True)))
