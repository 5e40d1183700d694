"""The commands: each reads its options, calls the library and prints."""

import json
from pathlib import Path
from typing import Any

import click
from click import argument, option

import offbeat
from offbeat.cli import judging, production
from offbeat.cli import options as shared
from offbeat.cli.options import PATH
from offbeat.cli.terminal import columns, note, progress


@click.group(
    cls=shared.Commands,
    commands=[
        judging.evaluate,
        judging.tune,
        judging.compare,
        judging.calibrate,
        judging.reproduce,
        production.detect,
        production.serve,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(offbeat.__version__, message="offbeat %(version)s")
def app() -> None:
    """Learn from normal data; flag what differs in new data, at the false-alarm rate you ask for, and say why.

    Tables are CSV or TSV (also gzipped), Parquet, JSON Lines, xlsx or .npy; - is standard input. Pictures are a
    folder, a PNG, JPEG, TIFF, BMP or WebP file, .npy or IDX.
    """


@app.command()
@argument("kind", type=click.Choice(["tables", "images"]), default="tables")
@shared.report
def demo(kind: str, report: Path | None) -> None:
    """Run the main job on bundled real data."""
    from offbeat.cli import deliver, demo, show

    deliver.check_outputs([report], [])
    with progress() as watch:
        found, lines = (demo.images if kind == "images" else demo.tables)(watch)
    show.out(*lines)
    deliver.page(found, report)


@app.command()
@shared.data("data", "NORMAL")
@shared.model_output(required=True)
@shared.rate
@shared.detector
@shared.typing
@shared.labelling(required=False)
@shared.series
@shared.classes
@option(
    "--outliers",
    type=PATH,
    multiple=True,
    metavar="DATA",
    help="Known anomalies, of which a classifier learns to be unsure; repeatable.",
)
@option("--trim", default=0.0, metavar="SHARE", help="Drop this share of the rows, the most out of place.")
@shared.reading
def fit(data: tuple[Path, ...], output: Path, outliers: tuple[Path, ...], **options: Any) -> None:
    """Learn a model from normal rows or pictures."""
    from offbeat.calibration import percent
    from offbeat.cli import deliver, show

    deliver.check_outputs([output], [*data, *outliers])
    with progress() as watch:
        model = offbeat.fit(shared.source(data), outliers=shared.source(outliers), progress=watch, **options)
    model.save(output)
    show.out(f"Trained on {model.training_rows:,} {model.schema.describe()}.", *show.column_lines(model, most=100))
    note(model.notices)
    promised = percent(model.promised_rate)
    show.out(
        f"Wrote {output}: {model.detector.name}, which flags about {promised} of normal {model.calibration.noun}s."
    )


@app.command()
@shared.data("data", "DATA")
@shared.results
@shared.report
@shared.maps
@option("--top", type=int, metavar="N", help="Flag the N oddest rows.")
@shared.series
@shared.detector
@shared.typing
@shared.reading
def scan(data: tuple[Path, ...], output: Path | None, report: Path | None, maps: Path | None, **options: Any) -> None:
    """Rank the odd rows or pictures in data that may not be clean.

    No false-alarm rate is promised. Rows are flagged if their scores lie beyond a far fence or above a
    clear gap, which in a clean file is almost none.
    """
    from offbeat.cli import deliver

    deliver.check_outputs([report], data, output)
    deliver.check_maps(maps, *data)
    with progress() as watch:
        found = offbeat.survey(shared.source(data), progress=watch, **options)
    deliver.results(found, output, report, maps)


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

    for cls in REGISTRY:
        defaults = cls().settings()
        settings = [(f"{k}={defaults[k]}", f"{one.help} Takes {one.allowed()}.") for k, one in cls.declared().items()]
        print(f"{cls.name} (for {', '.join(cls.takes)})", f"  {cls.summary}", *columns(settings, "    "), "", sep="\n")
