"""`orphans="NAME"`: the collection that takes an embedded table's rows without a parent."""

from collections.abc import Iterator
from dataclasses import replace

from airflow_rdb2mongo.mapping.model import Collection, Embed, Node


def orphan_collections(collection: Collection) -> Iterator[Collection]:
    return _below(collection, collection)


def _below(parent: Node, collection: Collection) -> Iterator[Collection]:
    for embed in parent.children:
        if embed.orphans:
            yield _collection(embed.orphans, embed, parent, collection)
        yield from _below(embed, collection)


def _collection(name: str, embed: Embed, parent: Node, collection: Collection) -> Collection:
    """Its documents are whole rows: they have no parent to say what an array or a pivot leaves unsaid."""
    return Collection(
        line=embed.line,
        name=name,
        table=embed.table,
        where=embed.where,
        omit_nulls=embed.omit_nulls,
        style=replace(embed.style, repeat_keys=True),
        columns=embed.columns,
        fields=embed.fields,
        omits=embed.omits,
        functions=embed.functions,
        children=embed.children,
        keep_existing=collection.keep_existing,
        max_rejects=collection.max_rejects,
        part=collection.part,
        orphans_of=bare_parent(parent, embed),
    )


def bare_parent(parent: Node, embed: Embed) -> Collection:
    """No more than it takes to resolve their join."""
    join = Embed(line=embed.line, name=embed.name, table=embed.table, on=embed.on, listed_only=True)
    group_by = parent.group_by if isinstance(parent, Collection) else None
    return Collection(
        line=parent.line, name=parent.name, table=parent.table, listed_only=True, children=(join,), group_by=group_by
    )
