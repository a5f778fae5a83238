"""The collections that an embedded table has of its own, cut down to what decides which rows they hold."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from airflow_rdb2mongo.layout.model import Field, Use

_NEVER_REJECT = ("null", "default")


def with_homes(use: Use, own_collections: Callable[[str], Sequence[Use]]) -> Use:
    """`own_collections` gives the roots of the plain collections of a table, by its name."""
    use = replace(use, children=tuple(with_homes(child, own_collections) for child in use.children))
    if not use.link:
        return use
    roots = own_collections(use.table.name)
    link = replace(use.link, stands_alone=any(map(_takes_every_row, roots)))
    use = replace(use, link=link)
    return replace(use, homes=() if link.lookup else _homes(use, roots), targets=_targets(use, roots))


def in_zone(use: Use, zone: str) -> Use:
    def moved(uses: tuple[Use, ...]) -> tuple[Use, ...]:
        return tuple(in_zone(each, zone) for each in uses)

    return replace(
        use, session_zone=zone, children=moved(use.children), homes=moved(use.homes), targets=moved(use.targets)
    )


def _homes(use: Use, roots: Sequence[Use]) -> tuple[Use, ...]:
    sought = [each for each in use.owned() if not each.joined.stands_alone]
    return tuple(_beside(use, root, sought) for root in roots if _has_any(root, sought))


def _targets(use: Use, roots: Sequence[Use]) -> tuple[Use, ...]:
    named = [root for root in roots if _is_named(use, root)]
    if any(_takes_every_row(root) and not _may_reject(root) for root in named):
        return ()
    return tuple(_beside(use, root, ()) for root in named)


def _is_named(use: Use, root: Use) -> bool:
    """Whether what the use stores is the `_id` of this collection."""
    assert root.id is not None
    return use.id == root.id or (root.id.columns == (use.value,) and not root.id.hashed)


def _has_any(use: Use, sought: Sequence[Use]) -> bool:
    return any(each.table.name == other.table.name for each in use.walk() for other in sought)


def _takes_every_row(root: Use) -> bool:
    """Each row is in a document, or listed as set aside."""
    return not (root.where or root.functions or any(child.joined.inner for child in root.children))


def _may_reject(use: Use) -> bool:
    merged = (child for child in use.children if child.joined.shape == "merge")
    return any(map(_rejects, use.fields)) or any(map(_may_reject, merged))


def _rejects(field: Field) -> bool:
    rules = field.rules
    if (rules.type or rules.is_added or rules.encodings) and rules.otherwise not in _NEVER_REJECT:
        return True
    return any(check.otherwise not in _NEVER_REJECT for check in rules.checks)


def _beside(use: Use, root: Use, sought: Sequence[Use]) -> Use:
    """The collection as a sibling of the use, so that the same join finds its rows."""
    link = replace(use.joined, inner=False, limit=None, order=())
    return _cut_down(replace(root, link=link, id=None, table=use.table), f"{use.path}/$", [use, *sought], sought)


def _cut_down(use: Use, prefix: str, compared: Sequence[Use], sought: Sequence[Use]) -> Use:
    children = tuple(
        _cut_down(child, prefix, compared, sought)
        for child in use.children
        if child.joined.inner or (child.joined.shape == "merge" and _may_reject(child)) or _has_any(child, sought)
    )
    fields = use.fields if use.functions else _deciding(use.fields)
    needed = {
        *use.key,
        *use.joined.columns,
        *(column for other in compared if other.table.name == use.table.name for column in other.key),
        *(field.column for field in fields),
        *(column for child in children for column in child.joined.parent_columns),
    }
    columns = tuple(column for column in use.table.columns if column in needed)
    return replace(
        use, path=prefix + use.path, columns=columns, fields=fields, children=children, cut_on=(), ties_on=()
    )


def _deciding(fields: tuple[Field, ...]) -> tuple[Field, ...]:
    """Those that may reject a row, and their inputs."""
    needed: set[int] = set()
    for at in reversed(range(len(fields))):
        if at in needed or _rejects(fields[at]):
            needed |= {at, *(position for _, position in fields[at].inputs)}
    places = {old: new for new, old in enumerate(sorted(needed))}
    return tuple(
        replace(fields[old], inputs=tuple((name, places[at]) for name, at in fields[old].inputs)) for old in places
    )
