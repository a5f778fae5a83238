"""Read a mapping's short form, `<stable>` and `<where>`, into the same collections that the full form gives."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from airflow_rdb2mongo.errors import did_you_mean
from airflow_rdb2mongo.mapping.elements import Element
from airflow_rdb2mongo.mapping.model import Collection, Embed, Field
from airflow_rdb2mongo.mapping.style import Style
from airflow_rdb2mongo.mapping.vocabulary import CONN_TYPES, MAX_DEPTH

if TYPE_CHECKING:
    from airflow_rdb2mongo.mapping.conditions import Condition


@dataclass
class _Stable:
    element: Element
    # By collection.
    fields: dict[str, list[Field]] = field(default_factory=dict)
    filters: list[str] = field(default_factory=list)
    # By the other table: (this table's column, the other's column, the condition as written).
    joins: dict[str, list[tuple[str, str, str]]] = field(default_factory=dict)


def read_short_form(elements: list[Element], where: Element | None, omit_nulls: bool, style: Style) -> list[Collection]:
    stables: dict[str, _Stable] = {}
    for element in elements:
        stable = stables.setdefault(element.required("name"), _Stable(element))
        for column in element.elements():
            if column.xml.attrib:
                column.wrong(f"<{column.tag}> takes no attributes in the short form. Use <collection> and <field>.")
            collection, _, name = (part.strip() for part in column.text("collection.field").partition("."))
            if collection and name:
                own = Field(column.line, name, column.tag, omit_nulls, style.drop_micros)
                stable.fields.setdefault(collection, []).append(own)
            elif collection or name:
                column.wrong(f'Write the target of <{column.tag}> as "collection.field".')
    if not any(len(element.xml) for element in elements):
        elements[0].wrong("<stable> lists no columns. Add <column>collection.field</column> for each one to carry.")
    if len(stables) > MAX_DEPTH:
        elements[0].wrong(f"The short form joins {MAX_DEPTH} tables at most. Use <collection>.")
        return []
    if where is not None and (len(where.xml) or (where.xml.text or "").strip()):
        _assign_where(where, stables)
    roots: dict[str, str] = {}
    for table, stable in stables.items():
        for collection in stable.fields:
            roots.setdefault(collection, table)
    return [_collection(name, table, stables, omit_nulls, style) for name, table in roots.items()]


def _assign_where(where: Element, stables: dict[str, _Stable]) -> None:
    text = where.text("an SQL condition")
    if len(stables) == 1:
        next(iter(stables.values())).filters.append(text)
        return
    from airflow_rdb2mongo.mapping.conditions import split_conditions  # sqlglot takes 0.2 s to import

    try:
        conditions = split_conditions(text, CONN_TYPES[where.dialect])
    except ValueError as error:
        where.wrong(f"<where> is not an SQL condition: {error}")
        return
    for condition in conditions:
        _assign_condition(condition, where, stables)


def _assign_condition(condition: "Condition", where: Element, stables: dict[str, _Stable]) -> None:
    by_lower = {name.lower(): name for name in stables}
    named = [table for table, _ in condition.columns if table]
    for table in named:
        if table.lower() not in by_lower:
            where.wrong(f'"{condition.text}" names "{table}", which is no <stable>.{did_you_mean(table, stables)}')
            return
    tables = list(dict.fromkeys(table if table in stables else by_lower[table.lower()] for table in named))
    if len(tables) == 1 and not (condition.is_equality and len(named) == 1):
        stables[tables[0]].filters.append(condition.spelled_with(tables))
    elif len(tables) == 2 and condition.is_equality:
        (_, left), (_, right) = condition.columns
        text = condition.spelled_with(tables)
        stables[tables[0]].joins.setdefault(tables[1], []).append((left, right, text))
        stables[tables[1]].joins.setdefault(tables[0], []).append((right, left, text))
    else:
        where.wrong(
            f'"{condition.text}" must be a join (a.x = b.y) or name exactly one table, with its columns written '
            "as table.column."
        )


def _collection(name: str, root: str, stables: dict[str, _Stable], omit_nulls: bool, style: Style) -> Collection:
    reached = {root}

    def has_content(embed: Embed) -> bool:
        return bool(embed.fields or embed.children)

    def visit(table: str, parent: str | None) -> Embed:
        stable = stables[table]
        others = [other for other in stables if other in stable.joins and other != parent]
        if looped := reached.intersection(others):
            stable.element.wrong(f'The joins form a loop through "{table}" and "{min(looped)}". Remove one of them.')
        others = [other for other in others if other not in looped]
        reached.update(others)
        joined = [visit(other, table) for other in others]
        # A table that gives this collection no column still takes part in the inner join.
        conditions = [*stable.filters, *(_exists(embed, stable) for embed in joined if not has_content(embed))]
        return Embed(
            line=stable.element.line,
            name=style.recased(table),
            table=table,
            where=" AND ".join(f"({text}\n)" for text in conditions)
            if len(conditions) > 1
            else next(iter(conditions), None),
            omit_nulls=omit_nulls,
            style=style,
            listed_only=True,
            fields=tuple(stable.fields.get(name, ())),
            children=tuple(filter(has_content, joined)),
            on=tuple((own, other) for own, other, _ in stable.joins.get(parent or "", ())),
            inner=True,
        )

    top = visit(root, None)
    for table, stable in stables.items():
        is_unused = not (stable.fields or stable.joins)
        if (name in stable.fields or is_unused) and table not in reached:
            stable.element.wrong(f'Nothing joins "{table}" to "{root}". Add {table}.column={root}.column to <where>.')
    collection = Collection(line=top.line, name=name, table=root, where=top.where, omit_nulls=omit_nulls, style=style)
    return replace(collection, listed_only=True, fields=top.fields, children=top.children)


def _exists(embed: Embed, parent: _Stable) -> str:
    from airflow_rdb2mongo.mapping.conditions import quoted

    conditions = [text for _, _, text in parent.joins[embed.table]] + ([embed.where] if embed.where else [])
    joined = " AND ".join(f"({text}\n)" for text in conditions)
    return f"EXISTS (SELECT 1 FROM {quoted(embed.table, CONN_TYPES[parent.element.dialect])} WHERE {joined})"
