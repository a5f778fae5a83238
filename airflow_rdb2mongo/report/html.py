"""An overview as one HTML page that loads nothing. Jinja escapes every value."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from airflow_rdb2mongo.report import text
from airflow_rdb2mongo.report.model import CollectionResult
from airflow_rdb2mongo.report.overview import CHUNK_STATES, Overview


def render_page(overviews: list[Overview], live: bool = False, errors: list[str] | None = None) -> str:
    """A `live` page fetches itself again every few seconds."""
    style, script = _asset("page.css"), _asset("page.js")
    policy = f"default-src 'none'; style-src {_hash(style)}; base-uri 'none'; form-action 'none'"
    policy += f"; script-src {_hash(script)}; connect-src 'self'" * live
    return (
        _environment()
        .get_template("page.html")
        .render(overviews=overviews, errors=errors or [], style=style, script=script if live else "", policy=policy)
    )


def _share(result: CollectionResult) -> float:
    """Chunks are planned as the work goes on, so rows are the better measure."""
    if result.finished_at or result.state == "done":
        return 1
    return min(result.rows_done / max(result.rows_estimated, 1), 0.99)


def _label(result: CollectionResult) -> str:
    if result.sync and result.sync.sealed_at and result.state == "done":
        return "sealed"
    return "verified" if result.state == "done" and result.verified else result.state


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "duration": text.duration,
        "time": text.shown_time,
    }
    environment.filters |= {"share": _share, "label": _label, "printable": text.printable}
    environment.globals |= {"chunk_states": CHUNK_STATES, "remarks": text.remarks}
    return environment


@cache
def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "page" / name).read_text(encoding="utf-8"))


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
