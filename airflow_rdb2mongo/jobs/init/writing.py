"""Write the placements as `<collection>` elements, with a comment that explains each choice."""

from dataclasses import replace

from lxml import etree

from airflow_rdb2mongo.columns.schema import Part
from airflow_rdb2mongo.jobs.init import indexes
from airflow_rdb2mongo.jobs.init.clustering import WHY_CLUSTERED, gains_from_clustering
from airflow_rdb2mongo.jobs.init.content import ContentWriter
from airflow_rdb2mongo.jobs.init.elements import comment, element
from airflow_rdb2mongo.jobs.init.encodings import recodings
from airflow_rdb2mongo.jobs.init.fields import FieldWriter
from airflow_rdb2mongo.jobs.init.naming import collection_name
from airflow_rdb2mongo.jobs.init.placement import Placement
from airflow_rdb2mongo.jobs.init.survey import Survey
from airflow_rdb2mongo.mapping.style import Style


def write_collections(root: etree._Element, survey: Survey, style: Style, is_flat: bool) -> None:
    placements, taken = survey.placements, set[str]()
    # The newest table of a family stands for it.
    roots = [each for each in placements.values() if not each.embedding and each.table is each.tables[-1]]
    names = {}
    for placement in sorted(roots, key=lambda each: bool(each.family)):
        wanted = f"{placement.name}_parts" if placement.family and placement.name in taken else placement.name
        names[placement.table.name] = collection_name(wanted, taken)
    recoded = {name: recodings(each, survey.profiler) if survey.is_mysql else {} for name, each in placements.items()}
    fields = FieldWriter(survey, names, recoded)
    for placement in roots:
        writer = ContentWriter(survey, fields, style, taken, is_flat)
        note, is_clustered = _describe(placement, survey), gains_from_clustering(placement, survey)
        if is_clustered:
            note += f" {WHY_CLUSTERED}"
        top, writer = _collection(root, placement, names[placement.table.name], note, writer)
        if is_clustered:
            top.set("clustered", "true")
        _indexes(top, indexes.chosen(writer.write(top, placement, "")))
        for part, pivot in writer.pivots:
            name, rest = collection_name(f"{part.name}_other", taken), replace(writer, style=style)
            top, rest = _collection(root, part, name, pivot.other_rows, rest)
            top.set("where", pivot.elsewhere)
            found = rest.write(top, replace(part, embedding=None), "")
            _indexes(top, indexes.chosen([each for each in found if each.is_reference]))


def _indexes(top: etree._Element, proposals: list[indexes.IndexProposal]) -> None:
    for proposal in proposals:
        if proposal.obstacle:
            top.append(comment(f"No index on {proposal.attributes['keys']}: {proposal.obstacle}."))
        else:
            element(top, "index", f"{proposal.reason}.", proposal.attributes)


def _collection(
    root: etree._Element, placement: Placement, name: str, note: str, writer: ContentWriter
) -> tuple[etree._Element, ContentWriter]:
    """The element, and the writer for what is inside it."""
    family, key = placement.family, [column.name for column in placement.table.key]
    attributes = {"name": name, "table": family.pattern(family.lead) if family else placement.table.name}
    if family and key:
        attributes["id"] = ", ".join([Part.name, *key])
    # No <field> renames the parts of an _id, which a collection of orphans has too.
    ids = [[*([Part.name] if each.family else []), *(c.name for c in each.table.key)] for each in placement.walk()]
    style = writer.style
    if any(len(set(map(style.recased, parts))) < len(parts) for parts in ids):
        attributes["names"], style = "keep", replace(style, names="keep")
        note += " It keeps its names, as recasing would give two columns of a key the same one."
    return element(root, "collection", note, attributes), replace(
        writer, style=style, lead=family.lead if family else None
    )


def _describe(placement: Placement, survey: Survey) -> str:
    if placement.table.is_view:
        return f"{placement.table.name}: a view, which is not measured."
    size = survey.profiler.size(placement.table)
    width = f" of {size.mean_bytes:,} bytes" if size.rows else ""
    described = f"{placement.table.name}: {size}{width}. A collection: {placement.why_collection}."
    if placement.why_no_part:
        return f"{described} Not one with the tables like it, as {placement.why_no_part}."
    if not placement.family:
        return described
    first, *_, last = (table.name for table in placement.tables)
    return (
        f"{described} Its parts are the {len(placement.tables):,} tables from {first} to {last}, which have the same "
        "columns, and any later one that matches. _part keeps their ids apart."
    )
