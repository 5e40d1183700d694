"""Detection on a Dask cluster: over files, or over a Dask DataFrame."""

import hashlib
import re
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from shutil import copyfileobj
from typing import Any, Unpack

import numpy as np
import polars as pl

from offbeat import __version__, storage
from offbeat.batching import count_p_values, cut_for, examine_tables
from offbeat.context import Progress, silent
from offbeat.errors import OffbeatError, needing
from offbeat.io.batches import file_batches
from offbeat.io.files import reading
from offbeat.io.read import check_options, checked
from offbeat.io.sources import PARQUET, in_natural_order, is_data, with_folder_columns
from offbeat.io.table import ReadOptions, Table
from offbeat.io.write import beside, common_types, write_frames
from offbeat.model import Model

with needing("cluster", "A cluster"):
    import dask
    import distributed
    import fsspec
    import pyarrow
    import pyarrow.parquet

TEXT = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".jsonl", ".ndjson")
PARTITION_CELLS = 20_000_000  # a larger Parquet file is shared out by its row groups
DONE = "_SUCCESS"
_OURS = re.compile(r"\.?part-\d{6}-[0-9a-f]{16}\.(parquet|[0-9a-f]{32}\.draft)")


@dataclass(frozen=True)
class Outcome:
    """What a run over files left in its folder."""

    partitions: int
    skipped: int  # because an earlier run had finished them
    rows: int
    alarms: int
    notices: list[str]


@dataclass(frozen=True)
class _Partition:
    files: Any  # an fsspec file system
    path: str
    stamp: str  # changes when the file does
    row_groups: list[int] | None  # None for text

    def tables(self, model: Model, options: ReadOptions) -> Iterator[Table]:
        blank = Table(pl.DataFrame(), self.path, options=options.copy())
        with reading(self.path), _parquet_errors(self.path), self.files.open(self.path, "rb") as file:
            if self.row_groups is None:
                yield from checked(file_batches(file, Path(self.path), blank, model.schema.names))
            else:
                parts = pyarrow.parquet.ParquetFile(file).iter_batches(100_000, self.row_groups)
                yield from checked(replace(blank, frame=with_folder_columns(pl.DataFrame(p), self.path)) for p in parts)


@contextmanager
def _parquet_errors(path: str) -> Iterator[None]:
    try:
        yield
    except pyarrow.ArrowException as error:
        raise OffbeatError(f"{path} is not a readable Parquet file: {error}") from error


def _located(url: str) -> tuple[Any, str]:
    try:
        files, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise OffbeatError(f"Cannot reach {url}: {error}") from error
    return files, path.rstrip("/")


def _partitions(url: str) -> Iterator[_Partition]:
    files, root = _located(url)
    with reading(url):
        files.invalidate_cache()
        if files.isdir(root):
            below = (path for path in files.find(root) if is_data(PurePosixPath(path[len(root) :]).parts))
            paths = [path for path in below if path.lower().endswith(PARQUET + TEXT)]
        else:
            paths = [root] if files.exists(root) else [path for path in files.glob(root) if files.isfile(path)]
        if not paths:
            raise OffbeatError(f"There is no Parquet or CSV file at {url}.")
        for path in sorted(paths, key=in_natural_order):
            stamp = str(files.ukey(path))
            if not path.lower().endswith(PARQUET):
                yield _Partition(files, path, stamp, None)
                continue
            with _parquet_errors(path), files.open(path, "rb") as file:
                about = pyarrow.parquet.read_metadata(file)
            sizes = np.array([about.row_group(i).num_rows for i in range(about.num_row_groups)], np.int64)
            shares = (sizes.cumsum() - sizes) * about.num_columns // PARTITION_CELLS
            for share in np.unique(shares[sizes > 0]):
                yield _Partition(files, path, stamp, np.flatnonzero(shares == share).tolist())


class _Shipment(distributed.WorkerPlugin):  # type: ignore[misc]
    """Brings the model to each worker once, also to those that join later."""

    def __init__(self, content: bytes) -> None:
        self.content = content


@lru_cache(maxsize=2)
def _unpacked(content: bytes) -> Model:
    return storage.from_bytes(content, Model)


def _shipped(name: str) -> Model:
    return _unpacked(distributed.get_worker().plugins[name].content)


def _count(shipment: str, part: _Partition, options: ReadOptions) -> Any:
    return count_p_values(model := _shipped(shipment), part.tables(model, options))


def _score(
    shipment: str, part: _Partition, options: ReadOptions, rule: tuple[Any, ...], files: Any, target: str, types: Any
) -> list[str]:
    """Write one partition's results, whole or not at all. Returns the notices about its input."""
    model, notices = _shipped(shipment), dict[str, None]()

    def frames() -> Iterator[tuple[pl.DataFrame, list[str]]]:
        for found in examine_tables(model, part.tables(model, options), *rule):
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


def _look(files: Any, target: str) -> tuple[pl.Schema, int, int]:
    """A finished partition's types, rows and alarms."""
    with files.open(target, "rb") as file:
        written = pyarrow.parquet.ParquetFile(file)
        flags = pl.DataFrame(written.read(["is_anomaly"])).to_series()
        return pl.DataFrame(written.schema_arrow.empty_table()).schema, len(flags), int(flags.sum())


@contextmanager
def _connected(cluster: Any) -> Iterator[Any]:
    if not isinstance(cluster, str):
        yield cluster
        return
    with ExitStack() as stack:
        if cluster == "local":
            own = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": 50}
            cluster = stack.enter_context(
                distributed.LocalCluster(**own, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"})
            )
        try:
            client = distributed.Client(cluster, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise OffbeatError(f"Cannot reach a Dask scheduler at {cluster}: {error}") from error
        yield stack.enter_context(client)


def _check_model(model: Model) -> None:
    if model.schema.kind == "series":
        raise OffbeatError(
            "A series cannot be scored on a cluster: a partition's first rows need the rows before them. "
            "Without a cluster, detect reads any number of files in order, in little memory."
        )
    if not model.schema.names:
        raise OffbeatError("A cluster scores tables, and this model takes pictures.")


def _prepare(output: str, parts: list[_Partition], data: Sequence[str]) -> tuple[Any, str, set[str]]:
    """The output's file system and folder, and the names in it."""
    files, folder = _located(output)
    for own, path in [*((part.files, part.path) for part in parts), *map(_located, data)]:
        if own == files and (f"{path}/".startswith(f"{folder}/") or f"{folder}/".startswith(f"{path}/")):
            raise OffbeatError(f"{output} and the input {path} overlap. Give the results a folder of their own.")
    try:
        files.makedirs(folder, exist_ok=True)
        names = {PurePosixPath(path).name for path in files.ls(folder, detail=False)}
    except OSError as error:
        raise OffbeatError(f"Cannot use {output} as a folder for the results: {error.strerror or error}.") from error
    if foreign := sorted(name for name in names if is_data((name,)) and not _OURS.fullmatch(name)):
        raise OffbeatError(f"{output} holds other files, such as {foreign[0]}. Give the results a folder of their own.")
    return files, folder, names


def detect_files(
    model: Model,
    data: str | Path | Sequence[str | Path],
    output: str | Path,
    cluster: Any = "local",
    *,
    false_alarm_rate: float | None = None,
    fdr: float | None = None,
    progress: Progress = silent,
    **options: Unpack[ReadOptions],
) -> Outcome:
    """Score Parquet or CSV files, and write a Parquet file for each partition into the folder `output`.

    `data` and `output` are paths or fsspec URLs that the workers can reach. `cluster` is a scheduler's address,
    "local", or a `distributed.Client`. A file's name holds a hash of all that it depends on, so a rerun skips just
    those that are still right, and in the end removes the others.
    """
    _check_model(model)
    check_options(options)
    (rate, fdr), content = model.check_rule(false_alarm_rate, fdr), storage.to_bytes(model)
    urls = [str(url) for url in ([data] if isinstance(data, str | Path) else data)]
    if not (parts := [part for url in urls for part in _partitions(url)]):
        raise OffbeatError(f"There are no rows in {urls[0]}.")
    files, folder, present = _prepare(str(output), parts, urls)
    shipment = f"offbeat-{uuid.uuid4().hex}"
    with _connected(cluster) as client, ExitStack() as stack:
        client.register_plugin(_Shipment(content), name=shipment)
        stack.callback(client.unregister_worker_plugin, shipment)

        def run(task: str, function: Any, jobs: list[tuple[Any, ...]]) -> list[Any]:
            futures = [client.submit(function, *job, pure=False) for job in jobs]
            try:
                for done, future in enumerate(distributed.as_completed(futures, loop=client.loop)):
                    progress(task, done, len(jobs))
                    future.result()
                return list(client.gather(futures))
            except distributed.KilledWorker as error:
                raise OffbeatError(f"Workers kept dying on one partition. Do they lack memory? {error}") from error
            finally:
                client.cancel(futures)

        cut = None
        if fdr is not None:
            counts = np.sum(run("Counting p-values", _count, [(shipment, part, options) for part in parts]), axis=0)
            cut = cut_for(counts, fdr)
        basis = (
            __version__,
            hashlib.sha256(content).hexdigest(),
            rate,
            cut,
            sorted((k, v) for k, v in options.items() if v is not None),
        )
        hashes = (
            hashlib.sha256(repr((basis, p.files.unstrip_protocol(p.path), p.stamp, p.row_groups)).encode())
            for p in parts
        )
        names = [f"part-{i:06}-{one.hexdigest()[:16]}.parquet" for i, one in enumerate(hashes)]

        def score(which: list[int], types: pl.Schema | None) -> list[str]:
            if which and files.exists(f"{folder}/{DONE}"):
                files.rm(f"{folder}/{DONE}")
            jobs = [
                (shipment, parts[i], options, (rate, fdr, cut), files, f"{folder}/{names[i]}", types) for i in which
            ]
            return [notice for notices in run("Scoring partitions", _score, jobs) for notice in notices]

        notices = score([i for i, name in enumerate(names) if name not in present], None)
        schemas, rows, alarms = zip(
            *run("Checking", _look, [(files, f"{folder}/{name}") for name in names]), strict=True
        )
        types = common_types(schemas)  # where one file's column of text held only numbers and another's did not
        score([i for i, schema in enumerate(schemas) if schema != types], types)

    files.invalidate_cache()
    for path in files.ls(folder, detail=False):
        if _OURS.fullmatch(name := PurePosixPath(path).name) and name not in names:
            files.rm(path)
    files.touch(f"{folder}/{DONE}")
    notices = [*list(dict.fromkeys(notices))[:12], *model.rule_notices(sum(alarms), sum(rows), rate, fdr)]
    return Outcome(len(parts), len(present.intersection(names)), sum(rows), sum(alarms), notices)


def _detect_partition(rows: Any, content: bytes, rate: float | None, like: Any, options: ReadOptions) -> Any:
    return _unpacked(content).detect(rows, false_alarm_rate=rate, **options).astype(like.dtypes) if len(rows) else like


def detect_frame(model: Model, frame: Any, rate: float | None, fdr: float | None, options: ReadOptions) -> Any:
    """`Model.detect` for a Dask DataFrame: a lazy one with the same index and partitions."""
    _check_model(model)
    if model.check_rule(rate, fdr)[1] is not None:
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
