"""Detection over files, which a rerun resumes."""

import hashlib
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import distributed
import numpy as np
import polars as pl

from offbeat import __version__, storage
from offbeat.cluster import tasks
from offbeat.cluster.partitions import Partition, partitions
from offbeat.cluster.stores import located, make_folder, names_in_folder, store_errors
from offbeat.context import Progress, silent
from offbeat.deciding import Rule
from offbeat.detection import verdict
from offbeat.errors import OffbeatError
from offbeat.io.read import check_options
from offbeat.io.sources import is_data
from offbeat.io.stacking import common_types
from offbeat.io.table import ReadOptions
from offbeat.model import Model

DONE = "_SUCCESS"
_OURS = re.compile(r"\.?part-\d{6}-[0-9a-f]{16}\.(parquet|[0-9a-f]{32}\.draft)")


@dataclass(frozen=True)
class Outcome:
    """What a run over files left in its folder."""

    partitions: int
    skipped: int  # because an earlier run had finished them
    rows: int
    alarms: int
    verdict: str
    notices: list[str]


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


def _prepare(output: str, parts: list[Partition], data: Sequence[str]) -> tuple[Any, str, set[str]]:
    """The output's file system and folder, and the names in it."""
    files, folder = located(output)
    for own, path in [*((part.files, part.path) for part in parts), *map(located, data)]:
        if own == files and (f"{path}/".startswith(f"{folder}/") or f"{folder}/".startswith(f"{path}/")):
            raise OffbeatError(f"{output} and the input {path} overlap. Give the results a folder of their own.")
    with store_errors(f"use {output} as a folder for the results"):
        names = names_in_folder(files, folder)
    if foreign := sorted(name for name in names if is_data((name,)) and not _OURS.fullmatch(name)):
        raise OffbeatError(f"{output} holds other files, such as {foreign[0]}. Give the results a folder of their own.")
    return files, folder, names


def _run(client: Any, progress: Progress, task: str, function: Any, jobs: list[tuple[Any, ...]]) -> list[Any]:
    """The results in order. The first failure ends the other jobs."""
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


def _names(parts: list[Partition], content: bytes, rule: Rule, options: ReadOptions) -> list[str]:
    given = sorted((key, value) for key, value in options.items() if value is not None)
    basis = __version__, hashlib.sha256(content).hexdigest(), rule, given
    sources = (
        repr((basis, part.files.unstrip_protocol(part.path), part.stamp, part.row_groups, part.folders))
        for part in parts
    )
    return [f"part-{i:06}-{hashlib.sha256(one.encode()).hexdigest()[:16]}.parquet" for i, one in enumerate(sources)]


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
    tasks.check_model(model)
    check_options(options)
    rule, content = Rule.of(model, false_alarm_rate, fdr), storage.to_bytes(model)
    urls = [str(url) for url in ([data] if isinstance(data, str | Path) else data)]
    found = [partitions(url, model, options) for url in urls]
    parts = [part for own, _ in found for part in own]
    passed_over = [notice for _, own in found for notice in own]
    if not parts:
        raise OffbeatError(f"There are no rows in {urls[0]}.")
    files, folder, present = _prepare(str(output), parts, urls)
    writing = partial(store_errors, f"write in {output}")
    shipment = f"offbeat-{uuid.uuid4().hex}"
    with _connected(cluster) as client, ExitStack() as stack:
        client.register_plugin(tasks.Shipment(content), name=shipment)
        stack.callback(client.unregister_worker_plugin, shipment)
        run = partial(_run, client, progress)
        if rule.fdr is not None:
            rule = rule.counted(np.sum(run("Counting", tasks.count, [(shipment, p, options) for p in parts]), axis=0))
        names = _names(parts, content, rule, options)

        def score(which: list[int], types: pl.Schema | None) -> list[str]:
            with writing():
                make_folder(files, folder)
                if which and DONE in present:
                    files.rm_file(f"{folder}/{DONE}")
                    present.remove(DONE)
            jobs = [(shipment, parts[i], options, rule, files, f"{folder}/{names[i]}", types) for i in which]
            return [notice for notices in run("Scoring partitions", tasks.score, jobs) for notice in notices]

        notices = score([i for i, name in enumerate(names) if name not in present], None)
        types = None
        while True:  # a partition whose values the common type would change gets text, and then so must the others
            looks = run("Checking", tasks.look, [(files, f"{folder}/{name}") for name in names])
            schemas, rows, alarms = zip(*looks, strict=True)
            tried, types = types, common_types(schemas)
            differing = [i for i, schema in enumerate(schemas) if schema != types]
            if not differing or types == tried:
                break
            score(differing, types)

    with writing():
        for name in names_in_folder(files, folder) - set(names):
            if _OURS.fullmatch(name):
                files.rm_file(f"{folder}/{name}")
        files.touch(f"{folder}/{DONE}")
    notices = [*passed_over, *list(dict.fromkeys(notices))[:12]]
    notices += rule.notices(model.calibration, sum(alarms), sum(rows))
    summary = verdict(sum(alarms), sum(rows), "row", rule.describe(model.calibration), None)
    return Outcome(len(parts), len(present.intersection(names)), sum(rows), sum(alarms), summary, notices)
