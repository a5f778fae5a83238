"""Read a loaded chunk back, compare md5 with what was built, and send again what is missing or different."""

from dataclasses import replace

import pyarrow.compute as pc

from airflow_rdb2mongo.columns.pieces import mask
from airflow_rdb2mongo.phases.chunk import Chunk
from airflow_rdb2mongo.phases.differences import SOMEONE_ELSE, Built, describe, differing
from airflow_rdb2mongo.phases.load import load, with_problems, with_repairs
from airflow_rdb2mongo.target.ledger import ChunkRecord, Head
from airflow_rdb2mongo.target.store import Store


def verify(chunk: Chunk, store: Store, head: Head, repair: bool) -> ChunkRecord:
    built, documents, record = Built.of(chunk), store.documents, store.record(chunk.span.number)
    if record.reading != chunk.reading or not record.is_done(head.pass_number, verifying=False):
        record = load(chunk, store, head, repair)
    if record.state == "verified":
        return record
    known = store.entries(record, head)
    entries = known.matching(built.ids)
    # The rest were not written, and load has recorded why.
    ours = mask(pc.equal(entries.digest, built.digest))
    wrong = differing(documents, built, ours)
    held = wrong & mask(entries.verified) & (not repair)
    record = with_problems(record, describe(documents, built, held, SOMEONE_ELSE), int(held.sum()))

    resending = wrong & ~held
    failed = resending
    if resending.any():
        found = describe(documents, built, resending)
        again = built.filter(resending)
        documents.replace(again.ids, again.bson, upsert=True)
        failed = differing(documents, built, resending)
        record = with_repairs(record, found, int(resending.sum()))
        record = with_problems(
            record, describe(documents, built, failed, "Sending it again did not mend it."), int(failed.sum())
        )

    known = known.where(known.among(built.ids.filter(ours & ~held & ~failed)), verified=True)
    return store.save_entries(replace(record, state="verified"), known)
