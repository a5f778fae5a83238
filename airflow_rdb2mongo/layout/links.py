"""How two tables are joined, and what the data dictionary says follows from that."""

from airflow_rdb2mongo.columns.schema import Column, Table
from airflow_rdb2mongo.layout.fields import usable
from airflow_rdb2mongo.layout.groups import Groups
from airflow_rdb2mongo.layout.model import Link, Order
from airflow_rdb2mongo.layout.names import Names
from airflow_rdb2mongo.layout.shapes import TRAITS
from airflow_rdb2mongo.mapping import model as spec

_Pairs = tuple[tuple[str, str], ...]


def resolve_link(embed: spec.Embed, table: Table, parent: Table, names: Names) -> Link | None:
    pairs = embed.on or _from_foreign_key(embed, table, parent, names)
    columns = names.key_columns(table, (own for own, _ in pairs), embed.line)
    parent_columns = names.key_columns(parent, (other for _, other in pairs), embed.line)
    ordered = names.key_columns(table, (key.name for key in embed.order_by), embed.line)
    name = tuple(part.strip() for part in embed.name.split("."))
    if not all(map(usable, name)):
        names.wrong(embed.line, f'MongoDB cannot name a field "{embed.name}". Give it another name="...".')
    if not columns or not parent_columns or ordered is None:
        return None
    # A view has no keys to show, so its shape says whether a parent has one row of it.
    wants_one = embed.shape is not None and TRAITS[embed.shape].one_row
    single = table.is_unique(columns) or (table.is_view and wants_one and not embed.limit)
    shape = embed.shape or ("object" if single and not embed.is_ref else "array")
    lookup = single and not embed.aggregate and not _belongs(table, columns, parent, parent_columns)
    if lookup and embed.orphans:
        names.wrong(
            embed.line, f'"{parent.name}" points at "{table.name}", whose rows need no parent. Remove orphans=.'
        )
    # The table need not declare the key that the parent's value is meant to be.
    names_one = TRAITS[shape].one_row and not (embed.limit or parent.is_unique(parent_columns))
    return Link(
        name=name,
        columns=columns,
        parent_columns=parent_columns,
        shape=shape,
        inner=embed.inner,
        limit=embed.limit,
        order=tuple(Order(column, key.descending) for column, key in zip(ordered, embed.order_by, strict=True)),
        omit_null=embed.omit_nulls,
        lookup=lookup,
        is_pointer=lookup or names_one,
        when=embed.when,
    )


def has_one_parent(link: Link, parent: Table) -> bool:
    """A unique key is unique only under its own type and collation: the texts '1' and '01' both equal the number 1."""
    return parent.is_unique(link.parent_columns) and link.same_types


def _belongs(table: Table, columns: tuple[Column, ...], parent: Table, parent_columns: tuple[Column, ...]) -> bool:
    """For a one-to-one join: whether this table points at the parent (a user's profile), not the parent at it."""
    if isinstance(parent, Groups):
        return table.name == parent.name
    pairs = {(own.name, other.name) for own, other in zip(columns, parent_columns, strict=True)}
    if not parent.is_unique(parent_columns) or any(pairs == set(found) for found in _pointing_down(table, parent)):
        return False
    return set(parent_columns) == set(parent.key) or any(pairs == set(found) for found in _pointing_up(table, parent))


def _pointing_up(table: Table, parent: Table) -> list[_Pairs]:
    return [key.pairs for key in table.foreign_keys if key.table == parent.name]


def _pointing_down(table: Table, parent: Table) -> list[_Pairs]:
    return [tuple((own, other) for other, own in pairs) for pairs in _pointing_up(parent, table)]


def _from_foreign_key(embed: spec.Embed, table: Table, parent: Table, names: Names) -> _Pairs:
    if isinstance(parent, Groups) and table.name == parent.name:
        return ((parent.columns[0].name,) * 2,)
    candidates = list(dict.fromkeys(_pointing_up(table, parent) + _pointing_down(table, parent)))
    if len(candidates) == 1:
        return candidates[0]
    choices = [", ".join(f"{own}={other}" for own, other in pairs) for pairs in candidates]
    cure = " or ".join(f'on="{choice}"' for choice in choices or ["child_column=parent_column"])
    problem = "More than one way joins" if candidates else "No foreign key joins"
    names.wrong(embed.line, f'{problem} "{table.name}" to "{parent.name}". Add {cure}.')
    return ()
