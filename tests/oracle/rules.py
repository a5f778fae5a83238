"""One field's rules, on one value."""

import re
import unicodedata
from decimal import ROUND_HALF_UP, Decimal
from functools import partial

from tests.oracle import calc, conversions
from tests.oracle.values import Verbatim, as_text

CLEAN = {
    "trim": str.strip,
    "lower": str.lower,
    "upper": str.upper,
    "collapse": lambda text: re.sub(r"\s+", " ", text),
    "digits": lambda text: re.sub(r"\D", "", text),
    "nfkc": lambda text: unicodedata.normalize("NFKC", text),
    "empty-to-null": lambda text: text or None,
}


class Rejected(Exception):
    pass


def apply(field, value, like, zone, failed=False):
    """`like` turns text from the mapping into a value of the column's type. `failed`: an added field has no value."""
    if field.get("split") and not field.get("part") and value is not None:
        return [one(field, part, str, zone, False) for part in value.split(field.get("split"))] if value else []
    return one(field, value, like, zone, failed)


def one(field, value, like, zone, failed):
    for step in field.get("clean", "").split():
        value = CLEAN[step](value) if isinstance(value, str) else value
    value = next(
        (r.get("new") and like(r.get("new")) for r in field.findall("replace") if value == like(r.get("old"))), value
    )
    if field.get("type"):
        like = partial(conversions.convert, field.get("type"), field.get("format"), zone)
        try:
            value = None if value is None else like(value)
        except conversions.Inexact:
            failed = True
    fallback = {"else": field.get("else", "reject"), "default": field.get("default")}
    if failed and fallback["else"] not in ("null", "default"):
        raise Rejected
    if failed:
        value = like(fallback["default"]) if fallback["else"] == "default" else None
    for check in field.findall("check"):
        value = checked(fallback | check.attrib, value, like)
    return value


def added(field, columns, zone):
    """`columns` has each column's value after its rules."""
    value, failed = None, False
    if field.get("merge"):
        value = field.get("merge").format(**{name: "" if v is None else as_text(v) for name, v in columns.items()})
    elif field.get("calc"):
        try:
            value = calc.evaluate(field.get("calc"), columns)
        except ArithmeticError:
            failed = True
    elif (whole := columns[field.get("from")]) is not None:
        value = dict(enumerate(as_text(whole).split(field.get("split")), 1)).get(int(field.get("part")))
    return apply(field, value, Decimal if field.get("calc") else str, zone, failed)


def passes(test, text, value, like):
    if value is None or test == "required":
        return value is not None or test != "required"
    if isinstance(value, Verbatim):
        return False
    return {
        "regex": lambda: re.fullmatch(text, as_text(value), re.ASCII),
        "in": lambda: value in [like(item.strip()) for item in text.split(",")],
        "min": lambda: value >= like(text),
        "max": lambda: value <= like(text),
        "min-length": lambda: len(as_text(value)) >= int(text),
        "max-length": lambda: len(as_text(value)) <= int(text),
        "scale": lambda: value == rounded(value, text),
    }[test]()


def rounded(value, places):
    result = Decimal(str(value)).quantize(Decimal(1).scaleb(-int(places)), ROUND_HALF_UP)
    return float(result) if isinstance(value, float) else result + 0


def checked(check, value, like):
    for test, text in check.items():
        if test not in ("else", "default") and not passes(test, text, value, like):
            if check["else"] == "reject" or (check["else"] in ("clamp", "round") and isinstance(value, Verbatim)):
                raise Rejected
            return {
                "null": lambda text: None,
                "default": lambda text: like(check["default"]),
                "clamp": like,
                "round": lambda text: rounded(value, text),
            }[check["else"]](text)
    return value
