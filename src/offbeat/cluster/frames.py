"""Detection over a Dask DataFrame."""

from typing import Any

import dask
import polars as pl

from offbeat import storage
from offbeat.cluster.tasks import check_model, unpacked
from offbeat.deciding import Rule
from offbeat.errors import OffbeatError
from offbeat.io.table import ReadOptions, Table
from offbeat.model import Model


def _detect_partition(rows: Any, content: bytes, rate: float | None, like: Any, options: ReadOptions) -> Any:
    return unpacked(content).detect(rows, false_alarm_rate=rate, **options).astype(like.dtypes) if len(rows) else like


def detect_frame(model: Model, frame: Any, rate: float | None, fdr: float | None, options: ReadOptions) -> Any:
    """`Model.detect` for a Dask DataFrame: a lazy one with the same index and partitions."""
    check_model(model)
    if Rule.of(model, rate, fdr).fdr is not None:
        raise OffbeatError("A lazy frame has no false discovery rate, which needs all rows first. Use detect_files.")
    model.schema.read(
        Table(
            pl.DataFrame(schema=dict.fromkeys(map(str, frame.columns), pl.String)),
            named=list(frame.columns) != [*range(len(frame.columns))],
        )
    )
    kinds = {"anomaly_score": float, "p_value": float, "is_anomaly": bool, "reason": "str"}
    kinds |= {"predicted_class": object, "confidence": float} if model.classes else {}
    like = frame._meta[[]].assign(**dict.fromkeys(kinds, 0)).astype(kinds)
    content = dask.delayed(storage.to_bytes(model), traverse=False)  # one task, which each worker fetches once
    return frame.map_partitions(_detect_partition, content, rate, dask.delayed(like), options, meta=like)
