"""Under `id-type`, several keys may give one `_id`, as '1' and '01' do. Which of them may a stored document be from?"""

import uuid

import pyarrow as pa

from airflow_rdb2mongo.columns import bson_bytes, encoder
from airflow_rdb2mongo.columns.fragments import BYTES
from airflow_rdb2mongo.columns.schema import Kind
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.sources.dialect import Bound
from airflow_rdb2mongo.targets.base import Documents

_WIDE_CHARSETS = ("ucs2", "utf16", "utf16le", "utf32")


def known_spellings(root: TableNode, documents: Documents, ids: list[bytes]) -> dict[bytes, set[Bound]]:
    """The keys to look for, for those of the ids of which they are known without reading the source."""
    assert root.id is not None
    [column] = root.id.columns
    if column.kind is not Kind.TEXT or column.labels or column.charset in _WIDE_CHARSETS:
        return {}
    if root.id.type in ("uuid", "objectid") and (column.collation or "").endswith("_ci"):
        return {key: {(text.encode(),) for text in _in_hex(key)} for key in ids}
    plain = [field for field in root.fields if field.column == column and field.rules.keeps_values and not field.hidden]
    found: dict[bytes, set[Bound]] = {}
    for document in documents.read(pa.array(ids, BYTES)) if plain and not root.functions else ():
        text = bson_bytes.decode(bson_bytes.value_at(document, ".".join(plain[0].path)))
        if isinstance(text, str) and text.isascii():
            found[bson_bytes.id_of(document)] = {(text.encode(),)}
    return found


def _in_hex(key: bytes) -> list[str]:
    """Every spelling of a UUID or an ObjectId, but for case."""
    if key[0] == encoder.OBJECT_ID:
        return [key[1:].hex()]
    return [key[-16:].hex(), str(uuid.UUID(bytes=key[-16:]))] if key[0] == encoder.BINARY and len(key) > 16 else []
