"""The commands: each reads its options, calls the library and prints."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

import offbeat
from offbeat.cli import options as o
from offbeat.cli.terminal import columns, note, progress

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"offbeat {offbeat.__version__}")
        raise Exit


@app.callback()
def root(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Learn from normal data; flag what differs in new data, at the false-alarm rate you ask for, and say why."""


@app.command()
def demo() -> None:
    """Run the main job on bundled real data."""
    from offbeat.cli import demo, show

    with progress() as report:
        lines = demo.run(report)
    show.out(*lines)


@app.command()
def fit(
    context: Context,
    normal: Annotated[Path, Argument(metavar="NORMAL", help=f"Normal rows: {o.FORMATS}")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    detector: o.DetectorName = "auto",
    settings: o.Settings = None,
    false_alarm_rate: Annotated[
        float, Option(metavar="SHARE", help="The share of normal rows to flag.")
    ] = 0.01,
    ignore: o.Ignore = None,
    types: o.Types = None,
    seed: o.Seed = 0,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    header_row: o.HeaderRow = None,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
) -> None:
    """Learn a model from normal rows."""
    from offbeat.calibration import percent
    from offbeat.cli import show
    from offbeat.io.atomic import check_target

    check_target(output, normal)
    with progress() as report:
        model = offbeat.fit(
            normal,
            detector,
            false_alarm_rate=false_alarm_rate,
            settings=o.pairs("--set", settings),
            ignore=ignore or (),
            types=o.pairs("--type", types),
            seed=seed,
            progress=report,
            **o.reading(context),
        )
    model.save(output)
    show.out(
        f"Read {model.training_rows:,} rows. Columns (--type overrides):", *show.column_lines(model, most=100)
    )
    note(model.notices)
    promised = percent(model.calibration.promised(false_alarm_rate))
    show.out(f"Wrote {output}: {detector}, which flags about {promised} of normal rows.")


@app.command()
def detect(
    context: Context,
    model_file: o.ModelFile,
    data: Annotated[Path, Argument(metavar="DATA", help=f"New rows: {o.FORMATS}")],
    output: o.Results = None,
    false_alarm_rate: Annotated[
        float | None, Option(metavar="SHARE", help="Replaces the model's rate.")
    ] = None,
    fdr: Annotated[
        float | None, Option(metavar="SHARE", help="Bound the share of alarms that are false instead.")
    ] = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    header_row: o.HeaderRow = None,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    dates: o.Dates = None,
) -> None:
    """Flag the rows that differ from normal, with reasons.

    Without -o, a terminal gets the top alarms and a pipe gets every row as CSV.
    """
    from offbeat.calibration import percent
    from offbeat.cli import show

    show.check_results_target(output, model_file, data)
    model = offbeat.load(model_file)
    with progress() as report:
        found = model.examine(
            data, false_alarm_rate=false_alarm_rate, fdr=fdr, progress=report, **o.reading(context)
        )
    alarms, rows = int(found.results["is_anomaly"].sum()), found.results.height
    rate = model.calibration.promised(false_alarm_rate or model.false_alarm_rate)
    rule = f"a false discovery rate of {percent(fdr)}" if fdr else f"a false-alarm rate of {percent(rate)}"
    show.deliver(found, output, f"Flagged {alarms:,} of {rows:,} rows ({percent(alarms / rows)}) at {rule}.")
    note(found.notices)


@app.command()
def info(model_file: o.ModelFile, as_json: o.Json = False) -> None:
    """Show what a model holds and how it was calibrated."""
    from offbeat.cli import show

    model = offbeat.load(model_file)
    if as_json:
        print(json.dumps(model.info(), indent=2))
    else:
        show.out(*show.info_lines(model))


@app.command()
def detectors() -> None:
    """List the detectors and their settings."""
    from offbeat.detectors import REGISTRY

    for name, cls in REGISTRY.items():
        defaults = cls().settings()
        settings = [
            (f"{key}={defaults[key]}", f"{one.help} Takes {one.allowed()}.")
            for key, one in cls.declared().items()
        ]
        print(
            f"{name} (for {', '.join(cls.takes)})",
            f"  {cls.summary}",
            *columns(settings, indent="    "),
            "",
            sep="\n",
        )
