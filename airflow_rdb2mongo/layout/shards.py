"""A shard key. Each shard keeps `_id` unique only within itself, so the key must follow from `_id`."""

from airflow_rdb2mongo.errors import did_you_mean
from airflow_rdb2mongo.layout.index_model import Index, Shard
from airflow_rdb2mongo.layout.model import TableNode
from airflow_rdb2mongo.layout.moves import has_spellings
from airflow_rdb2mongo.layout.names import Names, match_name
from airflow_rdb2mongo.mapping import model as spec


def resolve_shard(
    spec_node: spec.Collection, root: TableNode, indexes: tuple[Index, ...], names: Names
) -> Shard | None:
    if spec_node.shard is None:
        return None
    line = spec_node.shard.line
    found = [_key_field(name, root, line, names) for name in spec_node.shard.key]
    fields = tuple(filter(None, found))
    if not fields or len(fields) < len(found):
        return None
    if len(set(fields)) < len(fields):
        names.wrong(line, "A shard key may name each field once.")
    shard = Shard(f"{names.file}:{line}", fields, spec_node.shard.hashed)
    for written, index in zip(spec_node.indexes, indexes, strict=True):
        if conflict := _conflict(index, shard):
            names.wrong(written.line, conflict)
    return shard


def _conflict(index: Index, shard: Shard) -> str | None:
    if index.unique and tuple(name for name, _ in index.keys[: len(shard.fields)]) != shard.fields:
        return (
            "MongoDB can keep an index unique across shards only if it starts with the shard key. "
            f'Start its keys with "{", ".join(shard.fields)}", or remove unique="true".'
        )
    if index.unique and index.locale:
        return (
            "Values that differ in case may lie on different shards, where MongoDB cannot keep them unique. "
            'Remove ignore-case, or unique="true".'
        )
    if index.expire_after is not None and index.keys == tuple(shard.key.items()) and not index.condition:
        return 'This is the shard key\'s own index, which cannot be rebuilt for expiry. Add "desc" to its key.'
    return None


def _key_field(name: str, root: TableNode, line: int, names: Names) -> str | None:
    """`name` is `_id`, a part of it, one of its columns, or the field that such a column is stored as."""
    assert root.id is not None
    parts = [f"_id.{part}" for part in root.id.names] if len(root.id.names) > 1 else []
    if found := match_name(name, ["_id", *parts]):
        return found
    columns = {column.name: column for column in root.id.columns}
    stored = [field for field in root.fields if not field.hidden]
    if named := match_name(name, [field.name for field in stored]):
        stored = [field for field in stored if field.name == named]
        column = stored[0].column
    else:
        column = columns.get(match_name(name, columns) or "")
    if column is None or column.name not in columns:
        names.wrong(
            line,
            f'"{name}" cannot be in the shard key, as _id would not be unique across shards. Use _id, or columns that '
            f"make it: {', '.join(columns)}.{did_you_mean(name, ['_id', *columns])}",
        )
        return None
    own = [field for field in stored if field.column == column]
    single = [field for field in own if not (field.is_array or field.is_opaque)]
    plain = [field for field in single if field.rules.keeps_values]
    if plain and not (root.functions or has_spellings(root.id)):
        return ".".join(plain[0].path)
    if not own:
        reason = "it is not stored as a field"
    elif not single:
        reason = "it may hold an array"
    elif has_spellings(root.id):
        reason = "id-type may give several of its values one _id"
    else:
        reason = f"{'<python>' if plain else 'its rules'} may change its values"
    instead = parts[root.id.columns.index(column)] if parts else "_id"
    names.wrong(line, f'"{name}" cannot be in the shard key: {reason}. Use "{instead}" in its place.')
    return None
