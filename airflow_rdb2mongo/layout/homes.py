"""An embedded table may also have collections of its own. Find those, cut down to what decides which rows they hold.

A node's `homes` may hold its orphans; its `targets` are those whose documents it refers to.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from airflow_rdb2mongo.layout.fields import subset
from airflow_rdb2mongo.layout.model import Field, TableNode

_NEVER_REJECT = ("null", "default")


def with_homes(node: TableNode, own_collections: Callable[[str], Sequence[TableNode]]) -> TableNode:
    """`own_collections` gives the roots of the plain collections of a table, by its name."""
    node = replace(node, children=tuple(with_homes(child, own_collections) for child in node.children))
    if not node.link or node.total:
        return node
    roots = own_collections(node.table.name)
    link = replace(node.link, stands_alone=any(map(_takes_every_row, roots)))
    node = replace(node, link=link)
    return replace(node, homes=() if link.lookup else _homes(node, roots), targets=_targets(node, roots))


def in_zone(node: TableNode, zone: str) -> TableNode:
    def moved(nodes: tuple[TableNode, ...]) -> tuple[TableNode, ...]:
        return tuple(in_zone(each, zone) for each in nodes)

    return replace(
        node,
        session_zone=zone,
        fields=tuple(replace(each, referent=each.referent and in_zone(each.referent, zone)) for each in node.fields),
        children=moved(node.children),
        homes=moved(node.homes),
        targets=moved(node.targets),
        other_parents=moved(node.other_parents),
        lacking=node.lacking and in_zone(node.lacking, zone),
    )


def _homes(node: TableNode, roots: Sequence[TableNode]) -> tuple[TableNode, ...]:
    sought = [each for each in node.owned() if not each.joined.stands_alone]
    return tuple(_beside(node, root, sought) for root in roots if _has_any(root, sought))


def _targets(node: TableNode, roots: Sequence[TableNode]) -> tuple[TableNode, ...]:
    named = [root for root in roots if not root.lacking and _is_named(node, root)]
    if any(_takes_every_row(root) and not _may_reject(root) for root in named):
        return ()
    return tuple(_beside(node, root, ()) for root in named)


def _is_named(node: TableNode, root: TableNode) -> bool:
    """Whether what the node stores is the `_id` of this collection."""
    assert root.id is not None
    return node.id == root.id or (root.id.columns == (node.value,) and not root.id.hashed)


def _has_any(node: TableNode, sought: Sequence[TableNode]) -> bool:
    return any(each.table.name == other.table.name for each in node.walk() if not each.total for other in sought)


def _takes_every_row(root: TableNode) -> bool:
    """Each row is in a document, or listed as set aside."""
    return not (root.is_filtered or root.functions or any(child.joined.inner for child in root.children))


def _may_reject(node: TableNode) -> bool:
    merged = (child for child in node.children if child.joined.traits.is_merged)
    return any(map(_rejects, node.fields)) or any(map(_may_reject, merged))


def _rejects(field: Field) -> bool:
    rules = field.rules
    if (rules.type or rules.is_added or rules.encodings) and rules.otherwise not in _NEVER_REJECT:
        return True
    return refers_rejects(field) or any(check.otherwise not in _NEVER_REJECT for check in rules.checks)


def refers_rejects(field: Field) -> bool:
    return bool(field.rules.refers and field.rules.refers.otherwise not in (None, *_NEVER_REJECT))


def _beside(node: TableNode, root: TableNode, sought: Sequence[TableNode]) -> TableNode:
    """The collection as a sibling of the node, so that the same join finds its rows."""
    link = replace(node.joined, inner=False, limit=None, order=(), key=(), value=())
    return cut_down(replace(root, link=link, id=None, table=node.table), f"{node.path}/$", [node, *sought], sought)


def cut_down(
    node: TableNode, prefix: str, compared: Sequence[TableNode], sought: Sequence[TableNode], key: tuple[str, ...] = ()
) -> TableNode:
    """With only what decides which of its rows are in documents. `key` is that of a pivot that it is merged into."""
    key = node.joined.key or (key if node.joined.traits.is_merged else ())
    children = tuple(
        cut_down(child, prefix, compared, sought, key)
        for child in node.children
        if child.joined.inner
        or (child.joined.traits.is_merged and (key or _may_reject(child)))
        or _has_any(child, sought)
    )
    fields = node.fields if node.functions else subset(node.fields, lambda each: _rejects(each) or each.path == key)
    needed = {
        *node.key,
        *node.joined.columns,
        *(node.id.columns if node.id else ()),
        *(column for other in compared if other.table.name == node.table.name for column in other.key),
        *(field.column for field in fields),
        *(column for child in children for column in child.joined.parent_columns),
    }
    columns = tuple(column for column in node.table.columns if column in needed)
    if node.share:  # It is not accounted for here.
        node = replace(node, share=None, other_parents=())
    return replace(
        node, path=prefix + node.path, columns=columns, fields=fields, children=children, cut_on=(), ties_on=()
    )
