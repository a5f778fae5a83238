"""The outcomes of `cutover`: go or no-go, and the dual-write check."""

from dataclasses import asdict, dataclass
from typing import Any

from airflow_rdb2mongo.report.model import MAX_LISTED, plural
from airflow_rdb2mongo.report.text import printable, table


@dataclass(frozen=True)
class Check:
    """One condition of a cutover. It holds where nothing is `missing`."""

    name: str
    missing: list[str]


@dataclass(frozen=True)
class Readiness:
    checks: list[Check]
    sealed: bool = False

    @property
    def ok(self) -> bool:
        return not any(check.missing for check in self.checks)

    @property
    def headline(self) -> str:
        if self.sealed:
            return "go: the migration is sealed" if self.ok else "sealed, but the source has been written to"
        return "go" if self.ok else "no-go"

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "headline": self.headline, **asdict(self)}

    def render(self) -> str:
        lines = []
        for check in self.checks:
            lines += [f"{'NO ' if check.missing else 'yes'}  {check.name}", *_listed(check.missing, len(check.missing))]
        return "\n".join([*lines, "", self.headline])


@dataclass(frozen=True)
class DualWrite:
    """`missing` are new keys that the shadow lacks, and `extra` any of its keys that the synced collection lacks."""

    collection: str
    shadow: str
    seconds: float
    new_keys: int
    growth: int
    shadow_growth: int
    missing_count: int
    extra_count: int
    missing: list[str]
    extra: list[str]

    @property
    def ok(self) -> bool:
        return self.new_keys > 0 and not (self.missing_count or self.extra_count)

    @property
    def headline(self) -> str:
        if self.missing_count:
            return f"the application failed to write {self.missing_count:,} of {plural(self.new_keys, 'new key')}"
        if self.extra_count:
            return f"the shadow has {plural(self.extra_count, 'key')} that the source does not give"
        return (
            f"the application wrote all {plural(self.new_keys, 'new key')}"
            if self.ok
            else "no new key arrived to compare"
        )

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "headline": self.headline, **asdict(self)}

    def render(self) -> str:
        rows = [(self.collection, self.growth), (self.shadow, self.shadow_growth)]
        lines = table(("collection", f"growth in {self.seconds:g} s"), rows)
        for name, keys, count in (
            (self.shadow, self.missing, self.missing_count),
            (self.collection, self.extra, self.extra_count),
        ):
            lines += ["", printable(f'Not in "{name}":'), *_listed([f"_id {key}" for key in keys], count)] * bool(keys)
        return "\n".join([*lines, "", self.headline])


def _listed(items: list[str], count: int) -> list[str]:
    more = [f"and {count - MAX_LISTED:,} more, which --json lists"] * (count > MAX_LISTED)
    return [f"       {printable(item)}" for item in items[:MAX_LISTED] + more]
