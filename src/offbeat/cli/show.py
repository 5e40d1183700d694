"""Models and results, in words."""

import os
import sys
from pathlib import Path

from offbeat.calibration import percent
from offbeat.cli.terminal import columns, note, printable, say
from offbeat.detection import Detection
from offbeat.errors import OffbeatError
from offbeat.io.atomic import check_target
from offbeat.io.write import beside, output_format, write_delimited, write_table
from offbeat.model import Model


def out(*lines: str) -> None:
    """Print to stdout."""
    print("\n".join(map(printable, lines)))


def column_lines(model: Model, most: int | None = None) -> list[str]:
    """How each column was understood. Beyond `most` columns, plain numbers are only counted."""
    every = model.schema.columns
    shown = every if most is None or len(every) <= most else [c for c in every if c.type != "number" or c.describe()]
    lines = columns((column.name, column.type, column.describe()) for column in shown)
    return lines if len(shown) == len(every) else [*lines, f"  {len(every) - len(shown):,} columns are plain numbers."]


def info_lines(model: Model) -> list[str]:
    """Everything that `offbeat info` says."""
    info = model.info()
    settings = ", ".join(f"{key}={value}" for key, value in info["settings"].items())
    low, high = info["rate_interval_90"]
    how = {
        "cross-fitting": "cross-fitting, then a final fit on all rows (approximate)",
        "split": "a split; the calibrated fit is the one in this file",
    }[info["calibration"]]
    if held := info["training_rows_held"]:
        rows = f"yes, {held:,} rows, from which the values can be recovered: guard this file like the data"
    else:
        rows = (
            f"no; it holds ranges, category names and {info['group_averages_held']:,} averages of small groups of rows"
        )
    facts = [
        ("Detector", f"{info['detector']} ({settings})"),
        ("Trained on", f"{info['training_rows']:,} rows, seed {info['seed']}"),
        (
            "False-alarm rate",
            f"{percent(info['false_alarm_rate'])} asked; flags scores above {info['threshold']:.6g}",
        ),
        ("Calibration", f"{info['held_out_rows']:,} held-out scores, by {how}"),
        (
            "Uncertainty",
            f"on data like the training data the rate is {percent(low)} to {percent(high)} (90% interval)",
        ),
        ("Forced alarms", ", ".join(info["forced_alarms"]) or "none"),
        ("Holds training rows", rows),
    ]
    notes = [f"Note: {notice}" for notice in info["notices"]]
    return [*columns(facts, indent=""), "", "Columns", *column_lines(model), *notes]


def alarm_lines(found: Detection, most: int = 10) -> list[str]:
    """The highest-scoring rows with their reasons; rows are counted from 1."""
    rows = [
        (row + 1, f"{score:.4g}", ("yes" if flagged else "no") if p is None else f"{p:.2g}", reason)
        for row, score, p, flagged, reason in found.top(most).iter_rows()
    ]
    third = "flagged" if found.results["p_value"].has_nulls() else "p-value"
    return columns([("row", "score", third, "reason"), *rows]) if rows else []


def check_results_target(output: Path | None, *inputs: Path) -> None:
    """Refuse a bad output name before the work starts."""
    if output and str(output) != "-":
        check_target(output, *inputs)
        output_format(output)


def deliver(found: Detection, output: Path | None) -> None:
    """Write the results: to a file, as CSV into a pipe, or as the top alarms on a terminal."""
    alarms, rows = int(found.results["is_anomaly"].sum()), found.results.height
    summary = f"Flagged {alarms:,} of {rows:,} rows ({percent(alarms / rows)}) {found.rule}."
    full = beside(found.table.frame, found.results)
    if str(output) == "-" or (output is None and not sys.stdout.isatty()):
        try:
            write_delimited(full, sys.stdout.buffer)
            sys.stdout.flush()
        except OSError as error:
            if "Broken pipe" not in str(error):
                raise OffbeatError(f"Cannot write the results: {error}.") from error
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader has had enough
        say(summary)
        note(found.notices)
        return
    if output:
        write_table(full, output, found.cells.plain_numbers)
    out(summary, *alarm_lines(found))
    say(f"Wrote {output}." if output else "Add -o FILE to write every row.")
    note(found.notices)
