"""A row's `_id`, and the fields that hold another row's: `ref` and `refers`."""

from dataclasses import replace

from tests.oracle import conversions, fields, rules, values
from tests.oracle.naming import recased
from tests.oracle.outcomes import MIGRATED


def id_giver(node):
    """The node whose ids stand for this one's rows: for a `ref`, its table's collection if there is one."""
    whole = [root for root in node.migration.roots if not root.element.get("group-by") and not root.orphans_of]
    return next((root for root in whole if root.table == node.table), node) if node.parent else node


def plain_id(node, row, strict=True):
    """`{"_id": ...}`, or nothing for an ObjectId. If `strict`, raises `Rejected` where `id-type` cannot convert."""
    parts = {}
    for name in fields.id_columns(node):
        value, column = node.value(row, name), node.columns.get(name)
        if target := node.element.get("id-type"):
            text = fields.source_text(node, row, name) if target == "string" else None
            try:
                value = conversions.convert(target, None, node.migration.zone, text or value)
            except conversions.Inexact:
                if strict:
                    raise rules.Rejected from None
        elif column and row.sent[name] is not None and (value is None or column["micros"] or column["type"] == "set"):
            value = row.sent[name].decode()
        parts[recased(name, node.settings["names"])] = values.storable(value)
    return {"_id": parts if len(parts) > 1 else parts.popitem()[1]} if parts else {}


def id_of(node, row):
    if plain := plain_id(node, row, strict=False):
        return plain["_id"]
    key = [member for member in fields.of(node, row) if member.stored and member.column in (*node.key, "_part")]
    return node.migration.object_id(node.name, {member.name: values.storable(member.value) for member in key})


def matched_column(node, member, root):
    named = [
        other
        for table, pairs in node.database.foreign_keys(node.table)
        for own, other in pairs
        if table == root.table and own == member.column and len(pairs) == 1
    ]
    return member.field.get("on") or (named or (root.key if len(root.key) == 1 else fields.id_columns(root)))[0]


def referred(node, row, member):
    """The (collection, row) of each document that the source's own value matches."""
    roots = [root for root in node.migration.roots if root.name == member.field.get("refers")]
    for root in [root for root in roots if root.part == node.part] or roots:
        column = matched_column(node, member, root)
        equal = node.database.matches(node.table, root.table, (member.column, column))
        for other in root.rows:
            if ((other.sent[column],), (row.sent[member.column],)) in equal and root.outcome(other) == MIGRATED:
                yield root, other


def is_reference(row, member):
    return bool(member.field.get("refers")) and member.value is not None and row.sent[member.column] is not None


def dangles(node, row, member):
    return is_reference(row, member) and not any(referred(node, row, member))


def check(node, row, members):
    if any(member.field.get("else") == "reject" and dangles(node, row, member) for member in members):
        raise rules.Rejected


def resolved(node, row, member):
    if not is_reference(row, member):
        return member
    if found := list(referred(node, row, member)):
        [(root, other)] = found
        return replace(member, value=values.Verbatim(id_of(root, other)), source_text=None)
    action, zone = member.field.get("else"), node.migration.zone
    assert action != "fail", f"{node.path}: {member.name} dangles, which stops a run"
    if action == "default":
        default, target = member.field.get("default"), member.field.get("type")
        like = fields.like(node, member.column, zone)
        return replace(member, value=conversions.convert(target, None, zone, default) if target else like(default))
    return replace(member, value=None, source_text=None) if action == "null" else member
