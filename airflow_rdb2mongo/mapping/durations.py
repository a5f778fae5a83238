"""Parse lengths of time such as `30s`, as the mapping and the command line write them."""

import re

EXAMPLES = "a time such as 30s, 20m or 5h"


def seconds(text: str) -> float | None:
    found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) *([smh])", text.strip().lower())
    return float(found[1]) * {"s": 1, "m": 60, "h": 3600}[found[2]] if found else None
