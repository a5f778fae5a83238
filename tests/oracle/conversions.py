"""`type`, on one value."""

import datetime as dt
import json
import re
from decimal import Decimal

from bson import Int64

from tests.oracle.values import Verbatim, moment


class Inexact(Exception):
    pass


def convert(target, pattern, zone, value):
    try:
        result = _convert(target, pattern, zone, value)
    except (ValueError, KeyError):
        raise Inexact from None
    if result is None or isinstance(result, Verbatim):
        raise Inexact
    return result


def _convert(target, pattern, zone, value):
    text = str(value)
    if target == "json":
        return json.loads(text)
    if target == "bool":
        return {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}[text.lower()]
    if target == "date" and pattern:
        return dt.datetime.strptime(text, pattern).date()
    if target == "date":
        return moment(text, zone, len(text) == 10) if re.match(r"\d{4}-\d\d-\d\d", text) else None
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text, re.ASCII | re.IGNORECASE):
        return None
    number = Decimal(text)
    if target in ("int", "long"):
        limit = 2**31 if target == "int" else 2**63
        return (int if target == "int" else Int64)(number) if -limit <= number < limit and number % 1 == 0 else None
    return number if target == "decimal" else float(number) if Decimal(repr(float(number))) == number else None
