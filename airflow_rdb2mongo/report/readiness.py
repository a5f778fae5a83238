"""The outcomes of `cutover`: go or no-go, and the dual-write check."""

from dataclasses import asdict, dataclass, field
from typing import Any

from airflow_rdb2mongo.report.text import duration, printable, table
from airflow_rdb2mongo.results import MAX_LISTED, Result, plural

LOADED, VERIFIED, BALANCED = "the load is complete", "every document is verified", "the row account balances"


@dataclass(frozen=True)
class Check:
    """One condition of a cutover. It fails where anything is `missing`; `unchecked` says why it is not known."""

    name: str
    missing: list[str] = field(default_factory=list)
    unchecked: str | None = None

    @property
    def answer(self) -> str:
        return "NO" if self.missing else "?" if self.unchecked else "yes"


@dataclass(frozen=True)
class LeftBehind:
    """Something of the source's that MongoDB does not get. `rows` may be the source's estimate.

    `kind` is "unmapped table", "rows that a view leaves out", "unreferenced rows", "history rows", "trigger",
    "routine" or "auto-increment".
    """

    kind: str
    name: str
    rows: int | None = None
    next_value: int | None = None

    @property
    def detail(self) -> str:
        if self.next_value is not None:
            return f"next value {self.next_value}"
        return "" if self.rows is None else plural(self.rows, "row")


@dataclass(frozen=True)
class Readiness:
    checks: list[Check]
    sealed: bool = False
    # ISO, in UTC.
    checked_at: str | None = None
    documents: int = 0
    set_aside: int = 0
    left_behind: list[LeftBehind] = field(default_factory=list)
    # Whether all of the source was compared with MongoDB, or else the log was trusted. A dry run may do neither.
    compared: bool = False
    trusted_log: bool = False
    # How long a dry run expects the comparison to take.
    comparison_seconds: float | None = None
    # Why an earlier go no longer holds.
    withdrawn: str | None = None

    @property
    def ok(self) -> bool:
        return not (self.withdrawn or any(check.missing for check in self.checks))

    @property
    def headline(self) -> str:
        if self.sealed:
            return "go: the migration is sealed" if self.ok else "sealed, but the source has been written to"
        if self.withdrawn:
            return f"go, since withdrawn: {self.withdrawn}"
        if not self.ok:
            return "no-go"
        return "go" if self.compared or self.trusted_log else "go, if the comparison finds no difference"

    @property
    def remarks(self) -> list[str]:
        if self.trusted_log and self.ok:
            return ["The log was trusted: the documents were last compared by `verify`."]
        if self.comparison_seconds is None:
            return []
        return [
            f"Once the source is quiet, the comparison will take about {duration(max(self.comparison_seconds, 1))}."
        ]

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "headline": self.headline, **asdict(self)}

    def render(self) -> str:
        lines = []
        for check in self.checks:
            said = check.missing or ([f"not checked: {check.unchecked}"] if check.unchecked else [])
            lines += [f"{check.answer:3}  {check.name}", *_listed(said, len(said))]
        if self.left_behind:
            rows = [(each.kind, each.name, each.detail) for each in self.left_behind]
            lines += ["", *table(("stays behind", "name", ""), rows)]
        return "\n".join([*lines, "", *self.remarks, self.headline])


def ledger_checks(result: Result) -> list[Check]:
    """`LOADED`, `VERIFIED` and `BALANCED`, as far as a status can tell."""
    unloaded, unverified, unbalanced = [], [], []
    for each in result.collections:
        problems = [f"_id {one.key}: {one.message}" if one.key else one.message for one in each.problems]
        if not each.is_loaded:
            state = each.state if each.finished_at is None else "incomplete"
            cure = problems[0] if problems else "a run goes on with it"
            unloaded.append(f"{each.name}: its load {'has' if state == 'failed' else 'is'} {state}: {cure}")
        if not each.verified:
            unverified += [f"{each.name}: {said}" for said in problems or ["it has not all been read back"]]
        unbalanced += [f"{one.path} is off by {plural(abs(one.drift), 'row')}" for one in each.accounts if one.drift]
    uncounted = None
    if any(each.finished_at is None for each in result.collections):
        uncounted = "it waits for the load"
    elif any(each.outdated for each in result.collections):
        uncounted = "rows have changed since they were counted"
    return [Check(LOADED, unloaded), Check(VERIFIED, unverified), Check(BALANCED, unbalanced, uncounted)]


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
            if keys:
                lines += ["", printable(f'Not in "{name}":'), *_listed([f"_id {key}" for key in keys], count)]
        return "\n".join([*lines, "", self.headline])


def _listed(items: list[str], count: int) -> list[str]:
    more = [f"and {count - MAX_LISTED:,} more, which --json lists"] if count > MAX_LISTED else []
    return [f"       {printable(item)}" for item in items[:MAX_LISTED] + more]
