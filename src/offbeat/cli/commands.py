"""The commands: each reads its options, calls the library and prints."""

import json
from pathlib import Path
from typing import Any

import click
from click import argument, option

import offbeat
from offbeat.cli import options as shared
from offbeat.cli.options import PATH
from offbeat.cli.terminal import columns, note, progress


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(offbeat.__version__, message="offbeat %(version)s")
def app() -> None:
    """Learn from normal data; flag what differs in new data, at the false-alarm rate you ask for, and say why.

    Data is CSV or TSV (also gzipped), Parquet, JSON Lines, xlsx or .npy; - is standard input.
    """


@app.command()
def demo() -> None:
    """Run the main job on bundled real data."""
    from offbeat.cli import demo, show

    with progress() as report:
        lines = demo.run(report)
    show.out(*lines)


@app.command()
@argument("normal", type=PATH)
@option("--output", "-o", type=PATH, required=True, metavar="MODEL", help="The model file to write.")
@option("--false-alarm-rate", default=0.01, show_default=True, metavar="SHARE", help="Of normal rows, to be flagged.")
@shared.learning
@shared.reading
def fit(normal: Path, output: Path, **options: Any) -> None:
    """Learn a model from normal rows."""
    from offbeat.calibration import percent
    from offbeat.cli import show
    from offbeat.io.atomic import check_target

    check_target(output, normal)
    with progress() as report:
        model = offbeat.fit(normal, progress=report, **options)
    model.save(output)
    show.out(f"Read {model.training_rows:,} rows. Columns (--type overrides):", *show.column_lines(model, most=100))
    note(model.notices)
    promised = percent(model.calibration.promised(model.false_alarm_rate))
    show.out(f"Wrote {output}: {model.detector.name}, which flags about {promised} of normal rows.")


@app.command()
@shared.model_file
@argument("data", type=PATH)
@shared.results
@option("--false-alarm-rate", type=float, metavar="SHARE", help="Replaces the model's rate.")
@option("--fdr", type=float, metavar="SHARE", help="Instead, bound the share of the alarms that are false.")
@shared.reading
def detect(model_file: Path, data: Path, output: Path | None, **options: Any) -> None:
    """Flag the rows that differ from normal, with reasons.

    Without -o, a terminal gets the top alarms and a pipe gets every row as CSV.
    """
    from offbeat.cli import show

    show.check_results_target(output, model_file, data)
    model = offbeat.load(model_file)
    with progress() as report:
        found = model.examine(data, progress=report, **options)
    show.deliver(found, output)


@app.command()
@argument("data", type=PATH)
@shared.results
@option("--top", type=int, metavar="N", help="Flag the N oddest rows.")
@shared.learning
@shared.reading
def scan(data: Path, output: Path | None, **options: Any) -> None:
    """Rank the odd rows of a file that may not be clean.

    No false-alarm rate is promised. Rows are flagged if their scores lie beyond a far fence or above a
    clear gap, which in a clean file is almost none.
    """
    from offbeat.cli import show
    from offbeat.scanning import survey

    show.check_results_target(output, data)
    with progress() as report:
        found = survey(data, progress=report, **options)
    show.deliver(found, output)


@app.command()
@shared.model_file
@shared.as_json
def info(model_file: Path, as_json: bool) -> None:
    """Show what a model holds and how it was calibrated."""
    from offbeat.cli import show

    model = offbeat.load(model_file)
    if as_json:
        print(json.dumps(model.info(), indent=2))
    else:
        show.out(*show.info_lines(model))


@app.command()
def detectors() -> None:
    """List the detectors, when to choose each, and their settings."""
    from offbeat.detectors import REGISTRY

    for name, cls in REGISTRY.items():
        defaults = cls().settings()
        settings = [(f"{k}={defaults[k]}", f"{one.help} Takes {one.allowed()}.") for k, one in cls.declared().items()]
        print(f"{name} (for {', '.join(cls.takes)})", f"  {cls.summary}", *columns(settings, "    "), "", sep="\n")
