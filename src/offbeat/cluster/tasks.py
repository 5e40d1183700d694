"""What runs on the workers."""

import tempfile
import uuid
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import distributed
import polars as pl
import pyarrow
import pyarrow.parquet

from offbeat import storage
from offbeat.batching import count_p_values, examine_tables
from offbeat.cluster.partitions import Partition
from offbeat.cluster.stores import full_name, store_errors, upload
from offbeat.deciding import Rule
from offbeat.errors import OffbeatError
from offbeat.io.stacking import conformed, with_text_for
from offbeat.io.table import ReadOptions
from offbeat.io.write import beside, write_frames
from offbeat.model import Model


class Shipment(distributed.WorkerPlugin):  # type: ignore[misc]
    """Brings the model to each worker once, also to those that join later."""

    def __init__(self, content: bytes) -> None:
        self.content = content


@lru_cache(maxsize=2)
def unpacked(content: bytes) -> Model:
    """A model, loaded once in each process."""
    return storage.from_bytes(content, Model)


def _shipped(name: str) -> Model:
    return unpacked(distributed.get_worker().plugins[name].content)


def count(shipment: str, part: Partition, options: ReadOptions) -> Any:
    """`count_p_values` for one partition."""
    return count_p_values(model := _shipped(shipment), part.tables(model, options))


def _readable_by_arrow(rows: pl.DataFrame) -> pl.DataFrame:
    """Spell out integers of 128 bits, which PyArrow, and so Dask, cannot read from a Parquet file."""

    def is_too_wide(dtype: Any) -> bool:
        return dtype in (pl.Int128, pl.UInt128)

    types = {name: with_text_for(is_too_wide, dtype) for name, dtype in rows.schema.items()}
    return conformed(rows, pl.Schema(types))


def score(
    shipment: str, part: Partition, options: ReadOptions, rule: Rule, files: Any, target: str, types: Any
) -> list[str]:
    """Write one partition's results, whole or not at all. Returns the notices about its input."""
    model, notices = _shipped(shipment), dict[str, None]()

    def frames() -> Iterator[tuple[pl.DataFrame, list[str]]]:
        for found in examine_tables(model, part.tables(model, options), rule):
            notices.update(dict.fromkeys(found.input_notices))
            rows = beside(found.table.frame, found.results)
            yield _readable_by_arrow(rows), found.cells.plain_numbers

    folder, _, name = target.rpartition("/")
    draft = f"{folder}/.{name.removesuffix('parquet')}{uuid.uuid4().hex}.draft"
    with tempfile.TemporaryDirectory() as scratch:
        finished = Path(scratch, name)
        try:
            with finished.open("wb") as file:
                write_frames(frames(), file, ".parquet", types=types)
        except OSError as error:
            raise OffbeatError(f"A worker cannot write {finished}: {error.strerror or error}.") from error
        with store_errors(f"write {full_name(files, target)}"):
            upload(finished, files, target, draft)
    return list(notices)[:5]


def look(files: Any, target: str) -> tuple[pl.Schema, int, int]:
    """A finished partition's types, rows and alarms."""
    with store_errors(f"read {full_name(files, target)}"), files.open(target, "rb") as file:
        written = pyarrow.parquet.ParquetFile(file)
        flags = pl.DataFrame(written.read(["is_anomaly"])).to_series()
        return pl.DataFrame(written.schema_arrow.empty_table()).schema, len(flags), int(flags.sum())


def check_model(model: Model) -> None:
    """Refuse a model whose data cannot be scored in independent parts."""
    if model.schema.kind == "series":
        raise OffbeatError(
            "A series cannot be scored on a cluster: a partition's first rows need the rows before them. "
            "Without a cluster, detect reads any number of files in order, in little memory."
        )
    if not model.schema.names:
        raise OffbeatError("A cluster scores tables, and this model takes pictures.")
