"""The usual way to store what BSON has no type for."""

from datetime import date, datetime
from decimal import Decimal

from bson.decimal128 import Decimal128

_STORED = {Decimal: Decimal128, date: lambda day: datetime(day.year, day.month, day.day)}


def storable(records, *names):
    """The records, with the decimals and days in these fields converted."""
    for record in records:
        for name in names:
            if convert := _STORED.get(type(record[name])):
                record[name] = convert(record[name])
    return records
