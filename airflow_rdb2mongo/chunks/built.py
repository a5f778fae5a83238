"""A chunk's finished documents."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from airflow_rdb2mongo.columns.fragments import Mask, Numbers


@dataclass(frozen=True)
class Built:
    ids: pa.Array
    bson: pa.Array
    digest: pa.Array
    # Under each embedded table's key, how many of its rows each document holds.
    rows: dict[str, Numbers]

    def __len__(self) -> int:
        return len(self.ids)

    def filter(self, rows: Mask) -> "Built":
        return self if rows.all() else self.take(np.flatnonzero(rows))

    def take(self, rows: Numbers) -> "Built":
        counts = {key: each[rows] for key, each in self.rows.items()}
        return Built(self.ids.take(rows), self.bson.take(rows), self.digest.take(rows), counts)
