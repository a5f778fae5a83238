"""Whether a root row can go from one chunk to another and stay the same row."""

from airflow_rdb2mongo.columns.schema import Digest, Kind, Part
from airflow_rdb2mongo.layout.model import Collection, Id, TableNode
from airflow_rdb2mongo.mapping.part_names import text_of

SPELLINGS_CURE = "With id-type, keys that are spelt differently can give one _id. Mend a key, or remove id-type."


def has_spellings(rule: Id) -> bool:
    """Keys that differ may convert to one `_id`, as '1' and '01' do."""
    if rule.type in (None, "string"):
        return False
    kind = rule.columns[0].kind
    return rule.type not in ("uuid", "objectid") if kind is Kind.BINARY else kind is Kind.TEXT


def can_move(root: TableNode) -> bool:
    """Its chunks are cut on a column that does not follow from its `_id`. Two chunks may then give one `_id`, too."""
    assert root.id is not None
    if root.id.numbered:  # Any change gives it another `_id`, but it must not be missed under both.
        return bool(root.cut_on) and root.table.is_indexed(root.cut_on[:1])
    if has_spellings(root.id):
        return True
    cut = (each.of if isinstance(each, Digest) else (each,) for each in root.cut_on + root.ties_on)
    return not {column for columns in cut for column in columns} <= set(root.id.columns)


def is_apt_to_move(root: TableNode) -> bool:
    """An ordinary update moves it. A row whose primary key changes counts as deleted and inserted."""
    return can_move(root) and not set(root.cut_on + root.ties_on) <= set(root.table.key)


def can_change_part(collection: Collection) -> bool:
    """A row keeps its `_id` if it goes to another part's table."""
    assert collection.root.id is not None
    return text_of(collection.name) is not None and not any(isinstance(c, Part) for c in collection.root.id.columns)
