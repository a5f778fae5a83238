"""Which names of time zones mean the same on every machine."""

from functools import cache
from importlib.resources import files


def is_zone_name(name: str) -> bool:
    """`GB` and `CET` are. `localtime` is not, though this machine may have a zone of that name."""
    return name in _listed()


@cache
def _listed() -> frozenset[str]:
    return frozenset(files("tzdata").joinpath("zones").read_text("utf-8").split())
