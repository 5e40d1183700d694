"""Where a command's results go."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from offbeat.batching import from_a_pipe
from offbeat.cli.show import alarm_lines, out, tally_lines
from offbeat.cli.terminal import note, progress, say
from offbeat.context import Progress, silent
from offbeat.deciding import Rule
from offbeat.detection import Detection
from offbeat.encoders.timeline import LateRowError
from offbeat.errors import OffbeatError
from offbeat.io.atomic import check_target
from offbeat.io.read import Data
from offbeat.io.write import beside, output_format, write_frames, write_table
from offbeat.model import Model
from offbeat.tally import Tally

if TYPE_CHECKING:
    from offbeat.report.page import Result


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path], table: Path | None = None) -> None:
    """Refuse bad output names before the work starts. `table` is for results, and may be standard output."""
    files = [path for path in (*outputs, None if str(table) == "-" else table) if path]
    for path in files:
        if str(path) == "-":
            raise OffbeatError("Only results can go to standard output. Give a file name for a model or a report.")
        check_target(path, *inputs)
    if table in files:
        output_format(files[-1])
    if len({path.resolve() for path in files}) < len(files):
        raise OffbeatError(f"Two outputs are both named {files[0]}. Give each its own name.")


def page(result: "Result", path: Path | None) -> None:
    """Write the report, if one was asked for."""
    if path:
        from offbeat import report

        report.save(result, path)
        say(f"Wrote {path}.")


def check_maps(folder: Path | None, *inputs: Path | None) -> None:
    """Refuse a bad folder for heat maps before the work starts."""
    if folder:
        from offbeat.report.overlays import check_folder

        check_folder(folder, *filter(None, inputs))


def heat_maps(found: Detection, folder: Path | None) -> None:
    """Write the heat maps, if they were asked for."""
    if folder:
        from offbeat.report import save_maps

        with progress() as watch:
            written = save_maps(found, folder, watch)
        say(f"Wrote {len(written):,} heat map(s) in {folder}.")


def _write(detections: Iterable[Detection], output: Path | None, *, to_stdout: bool) -> bool:
    """Write every row, if there is a place for that. Returns False if the reader of a pipe has had enough."""
    frames = ((beside(found.table.frame, found.results), found.cells.plain_numbers) for found in detections)
    if to_stdout:
        try:
            write_frames(frames, sys.stdout.buffer, ".csv")
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return False
        except OSError as error:
            raise OffbeatError(f"Cannot write the results: {error.strerror or error}.") from error
    elif output:
        write_table(frames, output)
    else:
        deque(detections, maxlen=0)
    return True


def _sum_up(verdict: str, lines: list[str], noun: str, output: Path | None, *, to_stdout: bool, series: bool) -> None:
    if to_stdout:
        say(verdict, *(lines if series else []))
    else:
        out(verdict, *lines)
        say(f"Wrote {output}." if output else f"Add -o FILE to write every {noun}.")


def results(found: Detection, output: Path | None, report: Path | None, maps: Path | None) -> None:
    """Write the results: to a file, as CSV into a pipe, or as the top alarms on a terminal."""
    heat_maps(found, maps)
    to_stdout = str(output) == "-" or not (output or report or maps or sys.stdout.isatty())
    if _write([found], output, to_stdout=to_stdout):
        _sum_up(
            found.verdict(),
            alarm_lines(found),
            found.table.noun,
            output,
            to_stdout=to_stdout,
            series=bool(found.cells.timeline),
        )
    page(found, report)
    note(found.notices)


def batches(model: Model, source: Data, output: Path | None, options: dict[str, Any]) -> None:
    """`results` for files or a pipe of any size. A terminal gets a pipe's rows as they come."""
    piped, tally = (
        from_a_pipe(source),
        Tally(model.calibration, Rule.of(model, options["false_alarm_rate"], options["fdr"])),
    )
    to_stdout = str(output) == "-" or (not output and (piped or not sys.stdout.isatty()))

    def counted(watch: Progress) -> Iterator[Detection]:
        for found in model.batches(source, progress=silent if model.schema.names else watch, **options):
            tally.add(found)
            yield found
            if not piped:
                watch(f"Scored {tally.rows:,} {found.table.noun}s", 0, 0)

    try:
        with progress() as watch:
            if not _write(counted(watch), output, to_stdout=to_stdout):
                return
    except LateRowError:
        if piped or to_stdout:
            raise
        with progress() as watch:  # a series that is out of order can only be sorted whole
            found = model.examine(source, progress=watch, **options)
        results(found, output, None, None)
        return
    series = model.schema.kind == "series"
    _sum_up(tally.verdict(), tally_lines(tally), model.calibration.noun, output, to_stdout=to_stdout, series=series)
    note(tally.notices())
