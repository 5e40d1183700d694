"""What runs on the workers."""

import tempfile
import uuid
from collections.abc import Iterator
from functools import lru_cache
from shutil import copyfileobj
from typing import Any

import distributed
import polars as pl
import pyarrow
import pyarrow.parquet

from offbeat import storage
from offbeat.batching import count_p_values, examine_tables
from offbeat.cluster.partitions import Partition
from offbeat.deciding import Rule
from offbeat.errors import OffbeatError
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


def score(
    shipment: str, part: Partition, options: ReadOptions, rule: Rule, files: Any, target: str, types: Any
) -> list[str]:
    """Write one partition's results, whole or not at all. Returns the notices about its input."""
    model, notices = _shipped(shipment), dict[str, None]()

    def frames() -> Iterator[tuple[pl.DataFrame, list[str]]]:
        for found in examine_tables(model, part.tables(model, options), rule):
            notices.update(dict.fromkeys(found.input_notices))
            yield beside(found.table.frame, found.results), found.cells.plain_numbers

    folder, _, name = target.rpartition("/")
    draft = f"{folder}/.{name.removesuffix('parquet')}{uuid.uuid4().hex}.draft"
    try:
        with tempfile.TemporaryFile() as local:
            write_frames(frames(), local, ".parquet", types=types)
            local.seek(0)
            with files.open(draft, "wb") as file:
                copyfileobj(local, file, 8 << 20)
        files.mv(draft, target)
    except OSError as error:
        raise OffbeatError(f"Cannot write {target}: {error.strerror or error}.") from error
    return list(notices)[:5]


def look(files: Any, target: str) -> tuple[pl.Schema, int, int]:
    """A finished partition's types, rows and alarms."""
    with files.open(target, "rb") as file:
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
