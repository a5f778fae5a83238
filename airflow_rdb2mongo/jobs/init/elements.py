"""XML elements and comments, whatever the names in them."""

import re
from collections.abc import Mapping

from lxml import etree

from airflow_rdb2mongo.errors import RefusedError
from airflow_rdb2mongo.report.text import printable


def comment(text: str) -> etree._Element:
    return etree.Comment(f" {re.sub('-(?=-)', '- ', printable(text))} ")


def element(parent: etree._Element, tag: str, note: str, attributes: Mapping[str, str | None]) -> etree._Element:
    if note:
        parent.append(comment(note))
    given = {name: value for name, value in attributes.items() if value}
    try:
        return etree.SubElement(parent, tag, given)
    except ValueError:
        names = printable(", ".join(given.values()))
        raise RefusedError(f"XML cannot hold a character of: {names}. Map a view that renames it.") from None
