"""From a chunk's rows to its documents. Every command and operator builds them here."""

from dataclasses import replace

from airflow_rdb2mongo.chunks.chunk import Chunk
from airflow_rdb2mongo.columns.named_arrays import NamedArrays
from airflow_rdb2mongo.phases.clean import clean
from airflow_rdb2mongo.phases.nest import nest
from airflow_rdb2mongo.phases.nest.holdings import holdings
from airflow_rdb2mongo.phases.nest.screen import screen
from airflow_rdb2mongo.phases.validate import validate
from airflow_rdb2mongo.targets.base import Validator

TRANSFORMS = {"validate": validate, "clean": clean, "nest": nest}
_FOR_DELIVERY = ("count", "mark", "ids", "heads", "bodies", "id", "bson", "digest", "problems", "rows", "passed over")


def transform(chunk: Chunk) -> Chunk:
    for phase in TRANSFORMS.values():
        chunk = chunk.plus(phase(chunk))
    return chunk


def build(chunk: Chunk, validator: Validator | None) -> Chunk:
    """As `transform`, for a target."""
    return fit_to_target(transform(chunk), validator)


def fit_to_target(chunk: Chunk, validator: Validator | None) -> Chunk:
    """After `nest`, while the chunk still has its rows."""
    chunk = screen(chunk, validator)
    return chunk.plus(holdings(chunk))


def for_delivery(chunk: Chunk) -> Chunk:
    """Without the rows, which load and verify do not need."""
    wanted: NamedArrays = {
        name: array for name, array in chunk.data.items() if len(name) == 1 or name[1] in _FOR_DELIVERY
    }
    return replace(chunk, data=wanted)
