"""`<window>`: the hours of each day in which a scheduled run takes new work."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

from airflow_rdb2mongo.mapping import vocabulary


@dataclass(frozen=True)
class Window:
    start: time
    end: time
    timezone: str
    repeat: bool

    def closes_at(self, now: datetime) -> datetime:
        """`now` itself where the window is closed. It goes by the wall clock, so a clock change moves neither end."""
        local = now.astimezone(vocabulary.zone(self.timezone))
        clock, overnight = local.time(), self.end < self.start
        if not ((clock >= self.start or clock < self.end) if overnight else self.start <= clock < self.end):
            return now
        day = local.date() + timedelta(days=overnight and clock >= self.start)
        first, second = (
            datetime.combine(day, self.end.replace(fold=fold), local.tzinfo).astimezone(UTC) for fold in (0, 1)
        )
        return first if first > now else second
