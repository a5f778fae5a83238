"""Make MongoDB hold a chunk's documents, writing only those that changed and touching only our own."""

from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_rdb2mongo.columns.bundle import Bundle
from airflow_rdb2mongo.columns.pieces import Mask, mask
from airflow_rdb2mongo.phases import clean, nest
from airflow_rdb2mongo.phases.chunk import Chunk
from airflow_rdb2mongo.phases.differences import SOMEONE_ELSE, Built, describe
from airflow_rdb2mongo.phases.kept import kept_ids
from airflow_rdb2mongo.report.model import MAX_LISTED, Problem
from airflow_rdb2mongo.target import raw
from airflow_rdb2mongo.target.documents import Clash, Documents
from airflow_rdb2mongo.target.entries import Entries
from airflow_rdb2mongo.target.ledger import ChunkRecord, Head
from airflow_rdb2mongo.target.store import Store


def load(chunk: Chunk, store: Store, head: Head, repair: bool) -> ChunkRecord:
    built, record = Built.of(chunk), store.record(chunk.span.number)
    recorded = known_entries(store, record, head, built.ids)
    known = settle(store.documents, recorded)
    entries, gone = (
        known.matching(built.ids).flagged(gone=False),
        known.filter(~known.among(built.ids)).flagged(gone=True),
    )
    if record.pass_number != head.pass_number:
        record = replace(record, inserted=0, updated=0, repairs=[], repair_count=0)

    new = mask(entries.digest.is_null())
    changed = ~new & ~mask(pc.equal(entries.digest, built.digest))
    stored = _stored_digests(store.documents, built.ids, changed)
    arrived = mask(pc.equal(stored, built.digest))
    touched = changed & ~arrived & ~mask(pc.equal(stored, entries.digest))
    held = touched & mask(entries.verified) & (not repair)
    problems = nest.problems(chunk)
    record = replace(record, problems=[], problem_count=0)
    record = with_problems(record, problems, len(problems))
    record = with_problems(record, describe(store.documents, built, held, SOMEONE_ELSE), int(held.sum()))
    record = with_repairs(record, describe(store.documents, built, touched & ~held), int((touched & ~held).sum()))

    sending = (new | changed) & ~arrived & ~held
    record = replace(record, pass_number=head.pass_number, donors=[], reading=chunk.reading)
    if sending.any():
        intended = entries.where(sending, pending=built.digest) + gone
        record = store.save(replace(record, state="writing"), documents=intended.to_bundle())
    clashes = send(store.documents, built, sending & mask(stored.is_null()), sending & mask(stored.is_valid()))
    before = recorded.matching(built.ids)
    clashes = _without_late_arrivals(store.documents, built, before, clashes)
    written = sending & ~_refused(clashes, len(built))
    # What an interrupted load wrote has not been counted yet.
    counted, first = written | mask(pc.equal(before.pending, entries.digest)), mask(before.digest.is_null())

    keep_rows(chunk, store, head)
    record = replace(
        record,
        state="verified" if chunk.is_sweep else "loaded",
        documents=int((~new | written).sum()),
        inserted=record.inserted + int((counted & first).sum()),
        updated=record.updated + int((counted & ~first).sum()),
        gone=len(gone),
        stale=False,
        blocked=len(clashes),
        counts=[list(count) for count in clean.counts(chunk)],
    )
    entries = entries.where(written | arrived, digest=built.digest, verified=False).that_may_exist() + gone
    documents = {} if chunk.is_sweep else entries.to_bundle() | _blocked(built, clashes)
    return store.save(record, documents=documents, marks=clean.marks(chunk))


def keep_rows(chunk: Chunk, store: Store, head: Head) -> None:
    kept = (chunk.data["kept", name] for name in ("ids", "heads", "bodies"))
    store.kept_rows.keep(chunk.span.number, head.pass_number, *kept)


def unlist(store: Store, path: str, identities: pa.Array) -> None:
    """These rows are no longer set aside."""
    store.kept_rows.drop(kept_ids(store.name, path, clean.SET_ASIDE, identities).to_pylist())


def known_entries(store: Store, record: ChunkRecord, head: Head, ids: pa.Array) -> Entries:
    """The chunk's own entries, and those for these ids that the chunks it was cut from still hold."""
    entries = store.entries(record, head)
    for number in reversed(record.donors):
        lent = store.entries(store.record(number), head)
        entries += lent.filter(lent.among(ids) & ~lent.among(entries.id))
    return entries


def settle(documents: Documents, entries: Entries) -> Entries:
    """Find out which writes of an interrupted load arrived."""
    pending = mask(entries.pending.is_valid())
    arrived = mask(pc.equal(_stored_digests(documents, entries.id, pending), entries.pending))
    return entries.where(arrived, digest=entries.pending, verified=False).where(pending, pending=None).that_may_exist()


def send(documents: Documents, built: Built, inserting: Mask, replacing: Mask) -> list[Clash]:
    clashes = []
    for rows, write in ((replacing, documents.replace), (inserting, documents.insert)):
        if rows.any():
            part, positions = built.filter(rows), np.flatnonzero(rows)
            clashes += [replace(clash, row=int(positions[clash.row])) for clash in write(part.ids, part.bson)]
    return clashes


def _refused(clashes: list[Clash], count: int) -> Mask:
    refused = np.zeros(count, bool)
    refused[[clash.row for clash in clashes]] = True
    return refused


def _without_late_arrivals(documents: Documents, built: Built, before: Entries, clashes: list[Clash]) -> list[Clash]:
    """An interrupted load's write may land after `settle` looked for it. What then stands in the way is our own."""
    if not clashes:
        return clashes
    sent_before = _refused(clashes, len(built)) & mask(pc.equal(before.pending, built.digest))
    landed = mask(pc.equal(_stored_digests(documents, built.ids, sent_before), built.digest))
    return [clash for clash in clashes if not landed[clash.row]]


def with_problems(record: ChunkRecord, listed: list[Problem], count: int) -> ChunkRecord:
    problems = [*record.problems, *map(asdict, listed)][:MAX_LISTED]
    return replace(record, problems=problems, problem_count=record.problem_count + count)


def with_repairs(record: ChunkRecord, listed: list[Problem], count: int) -> ChunkRecord:
    return replace(
        record, repairs=[*record.repairs, *map(asdict, listed)][:MAX_LISTED], repair_count=record.repair_count + count
    )


def _stored_digests(documents: Documents, ids: pa.Array, rows: Mask) -> pa.Array:
    """Null outside `rows`, and where there is no such document."""
    nothing = pa.nulls(len(ids), raw.DIGEST)
    if not rows.any():
        return nothing
    return pc.replace_with_mask(nothing, pa.array(rows), pa.array(documents.digests(ids.filter(rows)), raw.DIGEST))


def _blocked(built: Built, clashes: list[Clash]) -> Bundle:
    """The writes that a unique index refused. `finish` takes them up."""
    return {
        ("blocked", "id"): built.ids.take(pa.array([clash.row for clash in clashes], pa.int64())),
        ("blocked", "index"): pa.array([clash.fields for clash in clashes], pa.large_string()),
    }
