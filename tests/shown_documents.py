"""The documents that the manual shows, in the notation of MongoDB's shell."""

import re
from datetime import datetime
from uuid import UUID

from bson import Binary, Decimal128, Int64

_WORDS = {
    "true": True,
    "false": False,
    "null": None,
    "Long": Int64,
    "Decimal128": Decimal128,
    "ISODate": datetime.fromisoformat,
    "UUID": lambda text: Binary.from_uuid(UUID(text)),
}


def shown_document(text):
    quoted = re.sub(r'"[^"]*"|(\w+):', lambda found: f'"{found[1]}":' if found[1] else found[0], text)
    return eval(quoted, dict(_WORDS))


def shown_collections(text):
    """A comment names each collection. Its documents follow, one a line."""
    sections = (section.splitlines() for section in re.split(r"(?m)^// ", text)[1:])
    return {name: [shown_document(line) for line in lines] for name, *lines in sections}
