"""The one way to build documents and make the target hold them. Every command and operator comes through here."""

from airflow_rdb2mongo.layout.model import Collection
from airflow_rdb2mongo.migration.session import Options
from airflow_rdb2mongo.phases.chunk import Chunk, Span
from airflow_rdb2mongo.phases.clean import clean
from airflow_rdb2mongo.phases.extract import extract
from airflow_rdb2mongo.phases.load import load
from airflow_rdb2mongo.phases.nest import nest
from airflow_rdb2mongo.phases.validate import validate
from airflow_rdb2mongo.phases.verify import verify
from airflow_rdb2mongo.sources.source import Source
from airflow_rdb2mongo.target.ledger import ChunkRecord, Head
from airflow_rdb2mongo.target.store import Store

TRANSFORMS = {"validate": validate, "clean": clean, "nest": nest}


def build(source: Source, collection: Collection, span: Span) -> Chunk:
    return transform(extract(source, collection, span))


def transform(chunk: Chunk) -> Chunk:
    for phase in TRANSFORMS.values():
        chunk = chunk.plus(phase(chunk))
    return chunk


def deliver(chunk: Chunk, store: Store, head: Head, options: Options) -> ChunkRecord:
    record = load(chunk, store, head, options.repair)
    return verify(chunk, store, head, options.repair) if options.verify and record.state != "verified" else record
