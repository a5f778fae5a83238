"""Airflow shows docs and approval requests as Markdown. In a code block, users' text stays text."""

import re
from collections.abc import Iterable


def code_block(lines: Iterable[str]) -> str:
    """Fenced: Airflow takes the indentation off a DAG's docs, and drops whatever then looks like HTML."""
    text = "\n".join(lines)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}\n"
