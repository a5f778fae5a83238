"""`type`, on one value."""

import datetime as dt
import json
import re
from decimal import Decimal

from bson import Binary, Int64, ObjectId

from tests.oracle.values import Verbatim, as_text, moment

BOOLS = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(["false", "f", "no", "n", "0"], False)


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


def _as_string(value):
    if isinstance(value, Binary) and value.subtype == 4:
        return str(value.as_uuid())
    return value.decode() if isinstance(value, bytes) else str(as_text(value))


def _convert(target, pattern, zone, value):
    text = str(value)
    if target == "string":
        return _as_string(value)
    if target in ("uuid", "objectid"):
        digits = value.hex() if isinstance(value, bytes) else text
        if target == "objectid":
            return ObjectId(digits) if re.fullmatch(r"[0-9a-fA-F]{24}", digits) else None
        whole = re.fullmatch(r"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}", digits)
        return whole and Binary(bytes.fromhex(digits.replace("-", "")), 4)
    if target == "json":
        return json.loads(text)
    if target == "bool":
        return BOOLS[text.lower()]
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
