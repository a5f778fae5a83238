"""Keep a cutover's outcome, and say whether it still holds."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from airflow_rdb2mongo.engine.parts.finding import known_names
from airflow_rdb2mongo.ledger.format import Codec
from airflow_rdb2mongo.report.readiness import Check, LeftBehind, Readiness
from airflow_rdb2mongo.results import Result
from airflow_rdb2mongo.targets.base import Target

_CHECK, _LEFT_BEHIND = Codec(Check, "name missing unchecked"), Codec(LeftBehind, "kind name rows next_value")
_READINESS = Codec(
    Readiness,
    "checks sealed checked_at documents set_aside left_behind compared trusted_log comparison_seconds withdrawn",
)


def keep_cutover(target: Target, names: list[str], readiness: Readiness) -> Readiness:
    """Gives it back with its time. Whether the migration is sealed is for the seal to say."""
    names = known_names(names, target.ledger)
    readiness = replace(readiness, checked_at=datetime.now(UTC).isoformat(timespec="seconds"))
    stored = _READINESS.encode(readiness) | {
        "checks": list(map(_CHECK.encode, readiness.checks)),
        # As text: BSON has no unsigned 64-bit integer.
        "left_behind": [
            _LEFT_BEHIND.encode(each) | {"next_value": None if each.next_value is None else str(each.next_value)}
            for each in readiness.left_behind
        ],
    }
    target.ledger.save_cutover(names, stored | {"collections": sorted(names), "changed_at": _changed_at(target, names)})
    return readiness


def note_rejection(target: Target, names: list[str], by: str) -> None:
    """Someone was asked to approve the last go, and refused."""
    last = _read(stored) if (stored := target.ledger.read_cutover(names)) else Readiness([])
    keep_cutover(
        target, names, replace(last, checks=[*last.checks, Check("the cutover is approved", [f"{by} rejected it"])])
    )


def last_cutover(target: Target, result: Result) -> Readiness | None:
    """`result` is the migration's status now."""
    names = [each.name for each in result.collections]
    stored = target.ledger.read_cutover(names)
    if stored is None or stored.get("collections", sorted(names)) != sorted(names):
        return None
    readiness = replace(_read(stored), sealed=all(each.sync and each.sync.sealed_at for each in result.collections))
    if readiness.sealed:
        quiet = quiet_since_the_seal(result)
        return replace(readiness, checks=[*readiness.checks, quiet]) if quiet.missing else readiness
    return replace(readiness, withdrawn=_overtaken_by(target, result, stored)) if readiness.ok else readiness


def quiet_since_the_seal(result: Result) -> Check:
    written = [
        f"{each.name}: {problem.message}"
        for each in result.collections
        for problem in each.problems
        if problem.kind == "written"
    ]
    return Check("the source has been quiet since the migration was sealed", written)


def _overtaken_by(target: Target, result: Result, stored: dict[str, Any]) -> str | None:
    names = [each.name for each in result.collections]
    if target.ledger.controls.read(names).paused:
        return "the migration is paused"
    if any(each.state != "done" or each.is_behind for each in result.collections):
        return f"the migration's state is now: {result.headline}"
    if stored.get("changed_at") != _changed_at(target, names):
        return "a later run or sync has read the source"
    return None


def _changed_at(target: Target, names: list[str]) -> list[float]:
    return [own.changed_at for own in target.ledger.checkpoints.read(sorted(names)).values()]


def _read(stored: dict[str, Any]) -> Readiness:
    left_behind = [
        _LEFT_BEHIND.decode(each | {"next_value": each["next_value"] and int(each["next_value"])})
        for each in stored.get("left_behind", ())
    ]
    return replace(
        _READINESS.decode(stored), checks=list(map(_CHECK.decode, stored["checks"])), left_behind=left_behind
    )
