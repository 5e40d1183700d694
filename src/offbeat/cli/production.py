"""The commands that score new data: `detect` and `serve`."""

import os
import threading
from pathlib import Path
from typing import Any

import click
from click import argument, option

import offbeat
from offbeat.cli import options as shared
from offbeat.cli.terminal import note, progress, say
from offbeat.errors import OffbeatError

EXIT_SECONDS = 1.0  # for an orderly exit of the service, once it has stopped


@click.command()
@shared.model_file
@argument("data", nargs=-1, required=True)
@option(
    "--output", "-o", metavar="FILE",
    help="Where to write every row. The suffix picks the format; - is CSV on standard output.",
)  # fmt: skip
@shared.report
@shared.maps
@option("--false-alarm-rate", type=float, metavar="SHARE", help="Replaces the model's rate.")
@option("--fdr", type=float, metavar="SHARE", help="Instead, bound the share of the alarms that are false.")
@option("--cluster", metavar="ADDRESS", help="A Dask scheduler, or local. -o is then a folder for Parquet files.")
@shared.reading
def detect(
    model_file: Path, data: tuple[str, ...], output: str | None, report: Path | None, maps: Path | None,
    cluster: str | None, **options: Any,
) -> None:  # fmt: skip
    """Flag the rows or pictures that differ from normal, with reasons.

    DATA may be several files, a glob, a folder of Parquet files, or - for a pipe. Without -o, a terminal gets the
    top alarms and a pipe gets every row as CSV.
    """
    from offbeat.io.urls import refuse_url

    refuse_url(model_file)
    if cluster:
        if not output or output == "-" or report or maps:
            raise OffbeatError("--cluster needs -o FOLDER for its results, and makes no report or maps.")
        _on_cluster(offbeat.load(model_file), data, output, cluster, options)
        return
    from offbeat.cli import deliver
    from offbeat.io.sources import table_files

    for name in filter(None, [*data, output, report, maps]):
        refuse_url(name)
    source, target = data[0] if len(data) == 1 else [*map(Path, data)], Path(output) if output else None
    deliver.check_outputs([report], [model_file, *map(Path, data)], target)
    deliver.check_maps(maps, *map(Path, data))
    model = offbeat.load(model_file)
    if table_files(source) and not (report or maps):
        deliver.batches(model, source, target, options)
        return
    with progress() as watch:
        found = model.examine(source, progress=watch, **options)
    deliver.results(found, target, report, maps)


def _on_cluster(
    model: "offbeat.Model", data: tuple[str, ...], output: str, address: str, options: dict[str, Any]
) -> None:
    from offbeat.cluster import detect_files

    with progress() as watch:
        done = detect_files(model, data, output, address, progress=watch, **options)
    print(done.verdict)
    say(f"Wrote {done.partitions - done.skipped:,} partition(s) in {output}; {done.skipped:,} were finished already.")
    note(done.notices)


@click.command()
@shared.model_file
@option("--host", default="127.0.0.1", show_default=True, help="Any other than loopback needs OFFBEAT_TOKEN.")
@option(
    "--port", default=8000, show_default=True, type=click.IntRange(0, 65_535), metavar="N", help="0 takes a free one."
)
@option("--false-alarm-rate", type=float, metavar="SHARE", help="Replaces the model's rate.")
@option(
    "--max-body",
    default=16.0,
    show_default=True,
    type=click.FloatRange(0.001, 4096),
    metavar="MB",
    help="Of a request.",
)
def serve(model_file: Path, host: str, port: int, false_alarm_rate: float | None, max_body: float) -> None:
    """Answer POST /detect over HTTP.

    If the environment variable OFFBEAT_TOKEN is set, requests must bring it as a bearer token.
    """
    from offbeat.serve import run

    model, token = offbeat.load(model_file), os.environ.get("OFFBEAT_TOKEN", "").strip()
    options = {"token": token, "false_alarm_rate": false_alarm_rate, "most_bytes": int(max_body * 2**20)}

    def ready(url: str) -> None:
        say(f"Serving {model_file} at {url}; the docs are at {url}/docs.")

    try:
        with progress():
            run(model, host, port, ready, **options)
    except (SystemExit, KeyboardInterrupt) as stop:  # by a signal
        _end_soon(stop.code if isinstance(stop, SystemExit) and isinstance(stop.code, int) else 1)
        raise


def _end_soon(status: int) -> None:
    """End the process even if a thread is still scoring for a client that was cut off, which Python would wait for."""
    timer = threading.Timer(EXIT_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()
