"""What the names of tables and columns say. Names are compared as stems, so that case and plurals do not count."""

import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import TypeAlias

from airflow_rdb2mongo.sources.table_names import without_only

Words: TypeAlias = tuple[str, ...]

_IRREGULAR = {"people": "person", "children": "child", "indices": "index"}
_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W_a-zA-Z0-9]+")
_LONGEST_COMPOUND = 40


def _stem(word: str) -> str:
    """The same for a singular and its plural: address(es), categor(y, ies), movie(s)."""
    return re.sub("y$", "i", _IRREGULAR.get(word, word).rstrip("es") or word)


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(_stem, words.split()))


# Orders, and records like them. They own their lines, and pile up without end under a customer.
ORDERS = _stems(
    "order invoice cart basket quote quotation purchase sale receipt bill shipment delivery refund return creditmemo "
    "checkout booking reservation estimate slip wishlist"
)
LINES = _stems("line item detail position row entry")
# Parts that describe their parent, and of which it has only so many.
PARTS = LINES | _stems(
    "address phone email image photo picture media option attribute property value meta metadata setting preference "
    "profile description translation lang i18n text total tax price variant spec specification feature step ingredient "
    "alias info varchar int decimal datetime"
)
EVENTS = _stems(
    "log event history audit activity comment review rating vote like follow follower friend message notification "
    "payment transaction rental loan visit view click hit session login token reading measurement metric sample "
    "movement ledger journal attempt job queue revision version change snapshot ticket subscription reply post "
    "report download search transition"
)
# Things that are looked for in their own right.
ENTITIES = _stems(
    "user customer client member account person employee staff author vendor supplier seller company organization "
    "store shop warehouse product article book film movie student teacher patient project team department office site "
    "tenant course city"
)
# Lists that other rows choose from.
LOOKUPS = _stems(
    "status state type kind category genre language lang locale country currency region zone unit role level method "
    "priority colour color size brand manufacturer shipper carrier tag class group gender"
)
IDS = _stems("id key fk ref uuid guid")
KEYS = IDS | _stems("code no num number nr")
TIMES = _stems("date time timestamp ts dateline day at")
TYPES = _stems("type kind class model table")
# What a column that can point at any table is called.
ANYTHING = _stems("object entity target owner subject resource record item model source reference")
UPDATES = _stems("update updated upd modified modification changed edited")
CREATIONS = _stems("create created creation add added inserted")
SECRETS = _stems("password passwd pass pwd secret token salt hash")
# Events that happen to one thing, and so end with it. Under an order, any of `RECORDS` do.
HISTORIES = _stems("history transition change revision version")
RECORDS = HISTORIES | _stems("log event audit")
# Rows that are written once, and seldom changed.
ONLY_ADDED = RECORDS | _stems("activity visit click hit reading measurement metric")
# A date in a key that says from when a row holds, as in a history of salaries.
STARTS = _stems("from start begin since valid effective")
ADDRESSES = _stems("address")
# A column with one of these last words points at a person, who is in a table of `PEOPLE`, the likeliest first.
ROLES = _stems("author owner creator editor assignee reporter approver reviewer sender recipient moderator by")
PEOPLE = tuple(map(_stem, ("user", "person", "member", "employee", "staff")))
# The two sides of a key/value table, and what tells translations apart.
KEY_NAMES = _stems("key k name attribute attr property prop setting option preference pref param parameter field")
VALUE_NAMES = _stems("value v val")
LOCALES = _stems("locale language lang langcode")
# What a row is called, the likeliest first. People type `TYPED` text in any case.
LABELS = tuple(map(_stem, ("title", "name", "label", "subject", "username", "number", "slug")))
TYPED = _stems("name title email mail login username surname lastname firstname city")
# A TINYINT(1) so named may hold only 0 and 1 today, but is no yes or no.
COUNTS = LOOKUPS | _stems("id count number num rating rank score position order mode step version quantity qty")
QUESTIONS = _stems("is has can allow show use")
_FILLERS = _stems("entity header master head tbl table")
_KNOWN = ORDERS | PARTS | EVENTS | ENTITIES | LOOKUPS | KEYS | TYPES | ANYTHING | _FILLERS


def _tokens(name: str) -> list[str]:
    return [token.lower() for token in _TOKEN.findall(name)] or [name]


class Lexicon:
    """Splits names, and words such as `orderdetails` whose parts are each known or in a table's name."""

    def __init__(self, tables: Iterable[str], families: Mapping[str, str]) -> None:
        """`families` has, for a table such as `orders_2024`, its name without the number."""
        self._families = families
        self._known = _KNOWN | {_stem(token) for name in tables for token in _tokens(name)}
        self._split: dict[str, Words] = {}

    def words(self, name: str) -> Words:
        return tuple(word for token in _tokens(name) for word in self._parts(token))

    def subject(self, table: str) -> Words:
        """What a table holds: `order_order`, `tblOrders` and `OrderHeader` all hold orders."""
        words = self.words(without_only(self._families.get(table, table)))
        if len(words) > 1 and words[-2] in ORDERS and words[-1] in ("info", "main"):
            words = words[:-1]
        return tuple(word for word, _ in groupby(word for word in words if word not in _FILLERS)) or words

    def noun(self, table: str) -> str:
        """The last word of its name, which says what one row is."""
        return self.subject(table)[-1]

    def _parts(self, token: str) -> Words:
        if token not in self._split:
            self._split[token] = self._compound(token) or (_stem(token),)
        return self._split[token]

    def _compound(self, token: str) -> Words:
        if _stem(token) not in _KNOWN and len(token) <= _LONGEST_COMPOUND:
            for at in range(3, len(token) - 1):
                if _stem(token[:at]) in self._known and self._known.issuperset(rest := self._parts(token[at:])):
                    return (*self._parts(token[:at]), *rest)
        return ()
