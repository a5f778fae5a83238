"""Under `id-type`, several keys may give one `_id`, as '1' and '01' do. Which of them may a stored document be from?"""

import uuid

import pyarrow as pa

from airflow_rdb2mongo.columns import bson_bytes, encoder
from airflow_rdb2mongo.columns.fragments import BYTES
from airflow_rdb2mongo.columns.schema import Kind
from airflow_rdb2mongo.layout.model import Collection, TableNode
from airflow_rdb2mongo.layout.moves import has_spellings
from airflow_rdb2mongo.sources.dialect import Bound
from airflow_rdb2mongo.targets.base import Documents

_WIDE_CHARSETS = ("ucs2", "utf16", "utf16le", "utf32")


def known_spellings(root: TableNode, documents: Documents, ids: list[bytes]) -> dict[bytes, set[Bound]]:
    """The keys to look for, for those of the ids of which they are known without reading the source."""
    if _is_hex_without_case(root):
        return {key: {(text.encode(),) for text in _in_hex(key)} for key in ids}
    if (path := _stored_key(root)) is None:
        return {}
    found: dict[bytes, set[Bound]] = {}
    for document in documents.read(pa.array(ids, BYTES)):
        text = bson_bytes.decode(bson_bytes.value_at(document, path))
        if isinstance(text, str) and text.isascii():
            found[bson_bytes.id_of(document)] = {(text.encode(),)}
    return found


def spelling_warning(collection: Collection) -> str | None:
    """For `check`, where sync cannot look for other spellings by key."""
    root = collection.root
    if not (root.id and has_spellings(root.id)) or _is_hex_without_case(root) or _stored_key(root):
        return None
    can_be_stored = _is_plain_text(root) and not root.functions
    cure = f' Storing "{root.id.columns[0].name}" unchanged, as a field, spares that.' if can_be_stored else ""
    return (
        f'For each change to "{collection.name}", sync will read all keys of its chunk, because id-type may give two '
        f"of them one _id.{cure}"
    )


def _is_plain_text(root: TableNode) -> bool:
    """The key column holds ASCII text as ASCII bytes."""
    assert root.id is not None
    [column] = root.id.columns
    return column.kind is Kind.TEXT and not column.labels and column.charset not in _WIDE_CHARSETS


def _is_hex_without_case(root: TableNode) -> bool:
    assert root.id is not None
    ignores_case = (root.id.columns[0].collation or "").endswith("_ci")
    return _is_plain_text(root) and ignores_case and root.id.type in ("uuid", "objectid")


def _stored_key(root: TableNode) -> str | None:
    """The field that holds the key as the source spells it."""
    assert root.id is not None
    fields = root.fields if _is_plain_text(root) and not root.functions else ()
    own = (field for field in fields if field.column in root.id.columns and not field.hidden)
    return next((".".join(field.path) for field in own if field.rules.keeps_values), None)


def _in_hex(key: bytes) -> list[str]:
    """Every spelling of a UUID or an ObjectId, but for case."""
    if key[0] == encoder.OBJECT_ID:
        return [key[1:].hex()]
    return [key[-16:].hex(), str(uuid.UUID(bytes=key[-16:]))] if key[0] == encoder.BINARY and len(key) > 16 else []
