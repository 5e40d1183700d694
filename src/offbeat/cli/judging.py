"""The commands that judge a model or move its threshold."""

import json
from pathlib import Path
from typing import Any

import click
from click import argument, option

import offbeat
from offbeat.cli import options as shared
from offbeat.cli.options import PATH
from offbeat.cli.terminal import columns, note, progress, say


@click.command()
@shared.model_file
@shared.data("labelled", "LABELLED")
@shared.labelling(required=True)
@shared.costs
@shared.as_json
@shared.report
@shared.maps
@option("--masks", type=PATH, metavar="DIR", help="Pictures that mark each anomaly's defects; adds pixel AUROC.")
@shared.reading
def evaluate(
    model_file: Path, labelled: tuple[Path, ...], as_json: bool, report: Path | None, maps: Path | None, **options: Any
) -> None:
    """Measure a model on labelled rows."""
    from offbeat.cli import deliver, show

    deliver.check_outputs([report], [model_file, *labelled])
    deliver.check_maps(maps, *labelled, options["masks"])
    model = offbeat.load(model_file)
    with progress() as watch:
        evaluation = model.evaluate(shared.source(labelled), progress=watch, **options)
    deliver.page(evaluation, report)
    deliver.heat_maps(evaluation.detection, maps)
    show.out(
        *(json.dumps(evaluation.to_dict(), indent=2).splitlines() if as_json else show.evaluation_lines(evaluation))
    )
    note(evaluation.notices)


@click.command()
@shared.model_file
@shared.data("labelled", "LABELLED")
@shared.model_output(required=True)
@shared.labelling(required=True)
@shared.costs
@shared.reading
def tune(model_file: Path, labelled: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Move the threshold to the least cost on labelled rows, or the best F1."""
    from offbeat.cli import deliver, show

    deliver.check_outputs([output], [model_file, *labelled])
    with progress() as watch:
        model = offbeat.load(model_file).tune(shared.source(labelled), progress=watch, **options)
    model.save(output)
    show.out(*show.tuning_lines(model))
    note([*model.notices, "The threshold was chosen on these rows, so the figures after tuning are optimistic."])
    say(f"Wrote {output}.")


@click.command()
@shared.model_file
@shared.data("recent_normal", "RECENT_NORMAL")
@shared.model_output(required=True)
@option("--false-alarm-rate", type=float, metavar="SHARE", help="By default the model's own.")
@shared.reading
def calibrate(model_file: Path, recent_normal: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Reset p-values and threshold from recent normal rows, without refitting."""
    from offbeat.calibration import percent
    from offbeat.cli import deliver, show

    deliver.check_outputs([output], [model_file, *recent_normal])
    old = offbeat.load(model_file)
    with progress() as watch:
        model = old.calibrate(shared.source(recent_normal), progress=watch, **options)
    model.save(output)
    show.out(
        f"Calibrated on {len(model.calibration.scores):,} {model.calibration.noun}s. The threshold moves from "
        f"{old.threshold:.6g} to {model.threshold:.6g}, which flags about {percent(model.promised_rate)} of them."
    )
    note(model.notices)
    say(f"Wrote {output}.")


@click.command()
@argument("data", metavar="NORMAL", type=PATH)
@argument("labelled", type=PATH)
@shared.model_output(required=False)
@shared.labelling(required=True)
@option("--detector", "detectors", multiple=True, metavar="NAME", help="Repeatable; by default all but the networks.")
@option(
    "--grid", multiple=True, callback=shared.pairs, metavar="KEY=VALUES", help="Such as 5,10,20 or 1:30 or 0.1:0.9:0.2."
)
@shared.costs
@shared.rate
@shared.series
@shared.classes
@shared.typing
@shared.as_json
@shared.report
@shared.reading
def compare(
    data: Path, labelled: Path, output: Path | None, as_json: bool, report: Path | None, **options: Any
) -> None:
    """Rank detectors and settings on labelled rows; -o saves the best."""
    from offbeat.cli import deliver, show

    deliver.check_outputs([output, report], [data, labelled])
    with progress() as watch:
        comparison = offbeat.compare(data, labelled, progress=watch, **options)
    if output:
        comparison.best.save(output)
        say(f"Wrote {output}.")
    deliver.page(comparison, report)
    as_data = {"leaderboard": comparison.leaderboard.to_dicts(), "notices": comparison.notices}
    show.out(*(json.dumps(as_data, indent=2).splitlines() if as_json else show.comparison_lines(comparison)))
    note(comparison.notices)


@click.command()
@argument("dataset", metavar="mnist|fashion-mnist")
@option("--data", type=PATH, metavar="DIR", help="A folder of the four IDX files; by default they are downloaded once.")
@option("--url", metavar="URL", help="A mirror to download from.")
@option("--detector", "detectors", multiple=True, metavar="NAME", help="Repeatable; by default auto and vae-svdd.")
@shared.settings
@option("--normal-class", "normal_classes", type=int, multiple=True, metavar="N", help="Repeatable; by default all.")
@shared.seed
@shared.as_json
def reproduce(dataset: str, as_json: bool, **options: Any) -> None:
    """Run the one-class experiment: each class in turn is normal.

    After an interruption, the same command resumes.
    """
    with progress() as watch:
        result = offbeat.reproduce(dataset, progress=watch, **options)
    print(json.dumps(result.auroc, indent=2) if as_json else "\n".join(columns(result.rows(), indent="")))
    note(result.notices)
