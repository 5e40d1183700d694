"""Where a command's results go."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from offbeat.cli.show import alarm_lines, out
from offbeat.cli.terminal import note, progress, say
from offbeat.detection import Detection
from offbeat.errors import OffbeatError
from offbeat.io.atomic import check_target
from offbeat.io.write import beside, output_format, write_delimited, write_table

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


def results(found: Detection, output: Path | None, report: Path | None, maps: Path | None) -> None:
    """Write the results: to a file, as CSV into a pipe, or as the top alarms on a terminal."""
    heat_maps(found, maps)
    full = beside(found.table.frame, found.results)
    if str(output) == "-" or not (output or report or maps or sys.stdout.isatty()):
        try:
            write_delimited(full, sys.stdout.buffer)
            sys.stdout.flush()
        except OSError as error:
            if "Broken pipe" not in str(error):
                raise OffbeatError(f"Cannot write the results: {error}.") from error
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader has had enough
        say(found.verdict(), *(alarm_lines(found) if found.cells.timeline else []))
    else:
        if output:
            write_table(full, output, found.cells.plain_numbers)
        out(found.verdict(), *alarm_lines(found))
        say(f"Wrote {output}." if output else f"Add -o FILE to write every {found.table.noun}.")
    page(found, report)
    note(found.notices)
