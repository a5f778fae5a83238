"""Put users' text into a Markdown code block, so that Airflow shows it as text in docs and approval requests."""

import re
from collections.abc import Iterable


def code_block(lines: Iterable[str]) -> str:
    """Fenced: Airflow takes the indentation off a DAG's docs, and drops whatever then looks like HTML."""
    text = "\n".join(lines)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}\n"
