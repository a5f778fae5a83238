"""The repository's DAG file and school example, which a wheel carries inside the package."""

from pathlib import Path

_PACKAGED = Path(__file__).parent / "project"
PROJECT = _PACKAGED if _PACKAGED.exists() else Path(__file__).parents[2]
DAGS = PROJECT / "dags"
MAPPING = PROJECT / "include" / "mappings" / "school.xml"
DATA = PROJECT / "include" / "data" / "school.sql"
