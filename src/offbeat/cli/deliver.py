"""Where a command's results go."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from offbeat.batching import from_a_pipe
from offbeat.cli.show import alarm_lines, out, tally_lines
from offbeat.cli.terminal import note, progress, say
from offbeat.context import Progress, silent
from offbeat.deciding import Rule
from offbeat.detection import Detection
from offbeat.encoders.timeline import LateRowError
from offbeat.errors import OffbeatError, listing
from offbeat.io.atomic import check_target, is_stream
from offbeat.io.read import Data
from offbeat.io.write import beside, output_format, write_frames, write_table
from offbeat.model import Model
from offbeat.tally import Tally

if TYPE_CHECKING:
    from offbeat.report.page import Result


def _is_standard_output(path: Path | None) -> bool:
    """Whether `path` is "-", or another name of the pipe, terminal or file that standard output goes to."""
    if str(path) == "-":
        return True
    try:
        return path is not None and os.path.samestat(path.stat(), os.fstat(1)) and not _is_discarded(path)
    except OSError:
        return False


def _is_discarded(path: Path) -> bool:
    return path.resolve() == Path(os.devnull).resolve()


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path], table: Path | None = None) -> None:
    """Refuse bad output names before the work starts. `table` is for results, and may be standard output.

    If another output is standard output under some name, the command's summary goes to standard error.
    """
    files = [path for path in (*outputs, None if str(table) == "-" else table) if path]
    for path in files:
        if str(path) == "-":
            raise OffbeatError("Only results can go to standard output. Give a file name for a model or a report.")
        check_target(path, *inputs)
    if table in files:
        output_format(files[-1])
    if len({path.resolve() for path in files}) < len(files):
        raise OffbeatError(f"Two outputs are both named {files[0]}. Give each its own name.")
    if any(map(_is_standard_output, outputs)):
        if _is_standard_output(table):
            raise OffbeatError("Two outputs would both go to standard output. Give one a file name.")
        click.get_current_context().with_resource(redirect_stdout(sys.stderr))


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


def _say_left_out(names: list[str]) -> None:
    note([f"The field {listing(names)} came after the headings were written, so it is left out. -o FILE keeps it."])


def _write(detections: Iterable[Detection], output: Path | None, *, to_stdout: bool) -> bool:
    """Write every row, if there is a place for that. Returns False if the reader of a pipe has had enough."""
    frames = ((beside(found.table.frame, found.results), found.cells.plain_numbers) for found in detections)
    if output and str(output) != "-":
        try:
            write_table(frames, output, _say_left_out)
        except OffbeatError as error:
            if isinstance(error.__cause__, BrokenPipeError):
                return False
            raise
    elif to_stdout:
        try:
            write_frames(frames, sys.stdout.buffer, ".csv", left_out=_say_left_out)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail again
            if isinstance(error, BrokenPipeError):
                return False
            raise OffbeatError(f"Cannot write the results: {error.strerror or error}.") from error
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
    to_stdout = _is_standard_output(output) or not (output or report or maps or sys.stdout.isatty())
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


def _has_sent_rows(output: Path | None, *, to_stdout: bool) -> bool:
    """Whether rows that were written have reached a reader, so that to start again would repeat them."""
    if output is None or str(output) == "-":
        return to_stdout
    return is_stream(output) and not _is_discarded(output)


def batches(model: Model, source: Data, output: Path | None, options: dict[str, Any]) -> None:
    """`results` for files or a pipe of any size. A terminal gets a pipe's rows as they come."""
    piped, tally = (
        from_a_pipe(source),
        Tally(model.calibration, Rule.of(model, options["false_alarm_rate"], options["fdr"])),
    )
    to_stdout = _is_standard_output(output) or (not output and (piped or not sys.stdout.isatty()))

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
        if piped or _has_sent_rows(output, to_stdout=to_stdout):
            raise
        with progress() as watch:  # a series that is out of order can only be sorted whole
            found = model.examine(source, progress=watch, **options)
        results(found, output, None, None)
        return
    series = model.schema.kind == "series"
    _sum_up(tally.verdict(), tally_lines(tally), model.calibration.noun, output, to_stdout=to_stdout, series=series)
    note(tally.notices())
