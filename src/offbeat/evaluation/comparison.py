"""`offbeat.compare`: several detectors and settings, on the same rows and the same splits."""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from time import perf_counter
from typing import Any, Unpack

import polars as pl

from offbeat.calibration import amount, check_rate
from offbeat.context import Context, Progress, silent
from offbeat.detectors import Detector, Patches, check_settings, taking
from offbeat.detectors.mapping import PartByPart
from offbeat.detectors.neural.base import Neural
from offbeat.errors import OffbeatError
from offbeat.evaluation.judging import Evaluation, Labelled, evaluate
from offbeat.evaluation.metrics import Costs, Curve
from offbeat.evaluation.tuning import tune
from offbeat.fitting import fit_training
from offbeat.forking import claim_polars
from offbeat.io.read import Data, read_table
from offbeat.io.table import ReadOptions
from offbeat.labels import Label, Labels
from offbeat.model import Model
from offbeat.training import Names, Training

MOST_CANDIDATES = 1000
OPTIMISM = (
    "The winner was chosen on these same labelled rows, so its figures are optimistic. "
    "Evaluate it on other labelled rows before relying on them."
)
_COLUMNS = {
    "detector": pl.String, "settings": pl.String, "average_precision": pl.Float64, "auroc": pl.Float64,
    "f1": pl.Float64, "cost": pl.Float64, "seconds": pl.Float64, "error": pl.String,
}  # fmt: skip


@dataclass(frozen=True)
class Comparison:
    """The `leaderboard`, best first, with the `best` model and its `evaluation`."""

    leaderboard: pl.DataFrame
    best: Model
    evaluation: Evaluation = field(repr=False)
    settings: list[dict[str, Any]] = field(repr=False)  # of each line of the leaderboard
    notices: list[str] = field(repr=False)

    def verdict(self) -> str:
        """The outcome in a sentence."""
        top = self.leaderboard.row(0, named=True)
        name = f"{top['detector']} ({top['settings']})" if top["settings"] else top["detector"]
        merit = (
            f"an average precision of {top['average_precision']:.3f}"
            if top["cost"] is None
            else f"a cost of {amount(top['cost'])}"
        )
        return f"The best of {self.leaderboard['error'].null_count()} compared is {name}, with {merit}."

    def rows(self) -> list[list[str]]:
        """The candidates that did not fail as text, headings first."""
        forms: dict[str, tuple[str, Callable[[Any], str]]] = {
            "detector": ("Detector", str),
            "settings": ("Settings", str),
            "average_precision": ("Avg. precision", "{:.3f}".format),
            "auroc": ("AUROC", "{:.3f}".format),
            "f1": ("F1", "{:.3f}".format),
            "cost": ("Cost", lambda cost: "-" if cost is None else amount(cost)),
            "seconds": ("Seconds", "{:.2f}".format),
        }
        lines = self.leaderboard.filter(pl.col("error").is_null()).iter_rows(named=True)
        return [
            [heading for heading, _ in forms.values()],
            *([form(line[k]) for k, (_, form) in forms.items()] for line in lines),
        ]

    def sweeps(self) -> dict[tuple[str, str], list[tuple[float, float]]]:
        """For each detector and numeric setting that was varied: each value and its best average precision."""
        best: dict[tuple[str, str], dict[float, float]] = {}
        for line, settings in zip(self.leaderboard.iter_rows(named=True), self.settings, strict=True):
            for key, value in settings.items():
                if not line["error"] and not isinstance(value, str):
                    points = best.setdefault((line["detector"], key), {})
                    points[value] = max(points.get(value, 0), line["average_precision"])
        return {which: sorted(points.items()) for which, points in best.items() if len(points) > 1}


def grid_values(values: Any) -> list[Any]:
    """A grid's values: a collection, or text like "a,b", "1:30" or "0.1:0.5:0.2" (ends included).

    >>> grid_values("auto, 1:3"), grid_values("0.1:0.5:0.2")
    (['auto', '1', '2', '3'], ['0.1', '0.3', '0.5'])
    """
    if not isinstance(values, str):
        return list(values) if isinstance(values, Iterable) else [values]
    result = []
    for part in map(str.strip, values.split(",")):
        if ":" not in part:
            result.append(part)
            continue
        try:
            start, stop, step = map(Decimal, part.split(":") if part.count(":") > 1 else [*part.split(":"), "1"])
            count = int((stop - start) // step) + 1 if (stop - start) * step >= 0 else 0
        except (ArithmeticError, ValueError):
            count = 0
        if not 0 < count <= MOST_CANDIDATES:
            raise OffbeatError(
                f'"{part}" is not a range of 1 to {MOST_CANDIDATES} values, such as 1:30 or 0.1:0.9:0.2.'
            )
        result += [str(start + i * step) for i in range(count)]
    return result


def _candidates(
    detectors: Sequence[object], grid: Mapping[str, Any], training: Training
) -> list[tuple[Detector, dict[str, Any]]]:
    """Each detector with each combination of the grid's settings that it has."""
    templates = [training.choose(one) for one in detectors]
    values = {key: grid_values(given) for key, given in grid.items()}
    check_settings(values, templates)
    result = []
    for template in templates:
        keys = [key for key in values if key in template.declared()]
        combinations = itertools.islice(itertools.product(*(values[key] for key in keys)), MOST_CANDIDATES + 1)
        result += [(template, dict(zip(keys, combination, strict=True))) for combination in combinations]
    if not 0 < len(result) <= MOST_CANDIDATES:
        raise OffbeatError(f"A comparison takes 1 to {MOST_CANDIDATES:,} candidates. Check the grid.")
    return result


def compare(
    data: Data,
    labelled: Data,
    *,
    label: Label,
    normal: object = None,
    detectors: str | Sequence[object] = (),
    grid: Mapping[str, Any] | None = None,
    cost_miss: float | None = None,
    cost_false_alarm: float | None = None,
    prevalence: float | None = None,
    false_alarm_rate: float = 0.01,
    ignore: str | Collection[str] = (),
    types: Mapping[str, str] | None = None,
    group: Names = None,
    time: str | bool | None = None,
    classes: Label = None,
    seed: int = 0,
    progress: Progress = silent,
    **options: Unpack[ReadOptions],
) -> Comparison:
    """Fit each candidate on the normal rows `data` and rank them by average precision on `labelled`.

    `detectors` are by default all but the networks. `grid` maps settings to values, and applies to the
    detectors that have them. With costs, each candidate's threshold is tuned and the least cost wins. A candidate
    that fails gets its `error` in the leaderboard. The other keywords are `fit`'s and `Model.evaluate`'s.
    """
    claim_polars()
    costs, rate, context = (
        Costs(cost_miss, cost_false_alarm, prevalence),
        check_rate(false_alarm_rate),
        Context(seed=seed),
    )
    table = read_table(data, **options)
    own = (
        label
        if isinstance(label, str) and table.match([label]) and not (isinstance(classes, str) and classes == label)
        else None
    )
    if own and table.pictures is not None:  # every folder has this column, but few use it to mark the normal ones
        try:
            Labels.read(table, own, normal)
        except OffbeatError:
            own = None
    training = Training.read(
        table, ignore=ignore, types=types, label=own, normal=normal if own else None, group=group, classes=classes,
        time=time, progress=progress,
    )  # fmt: skip
    schema, known = training.schema, training.classes.names if training.classes else []
    slow = (Neural, Patches) if training.photographs else (Neural, PartByPart)
    usual = [name for name, cls in taking(schema.kind).items() if not (issubclass(cls, slow) or cls.needs_classes)]
    candidates = _candidates(
        [detectors] if isinstance(detectors, str | Detector) else detectors or usual, grid or {}, training
    )
    test = Labelled.read(schema, read_table(labelled, schema.names, **options), label, normal, known)

    def merit(line: Mapping[str, Any]) -> tuple[bool, float, float, float]:
        return "error" in line, line.get("cost", 0), -line.get("average_precision", 0), -line.get("auroc", 0)

    entries: list[tuple[dict[str, Any], dict[str, Any]]] = []
    best = None
    for done, (template, settings) in enumerate(candidates):
        progress("Comparing", done, len(candidates))
        changed = {k: v for k, v in template.settings().items() if v != template.declared()[k].default} | settings
        line: dict[str, Any] = {
            "detector": template.name,
            "settings": ", ".join(f"{k}={v}" for k, v in changed.items()),
        }
        try:
            start, detector = perf_counter(), template.configured(settings)
            changed = {key: detector.settings()[key] for key in changed}
            model = fit_training(training, training.material(detector, context), rate, screen=False)
            curve = Curve(model.assess(test.cells).scores, test.labels.anomalous, costs)
            line["seconds"] = perf_counter() - start
            model = model if cost_miss is None else tune(model, curve)
            line |= curve.at(model.threshold) | {
                "average_precision": curve.average_precision()[0],
                "auroc": curve.auroc()[0],
            }
            if all(merit(line) < merit(other) for other, _ in entries):
                best = model
        except Exception as error:  # whatever went wrong, the other candidates still count
            line["error"] = str(error) if isinstance(error, OffbeatError) else f"{type(error).__name__}: {error}"
        entries.append((line, changed))
    progress("Comparing", len(candidates), len(candidates))

    entries.sort(key=lambda entry: merit(entry[0]))
    failures = [
        f"{line['detector']} {line['settings']} failed: {line['error']}" for line, _ in entries if "error" in line
    ]
    if best is None:
        raise OffbeatError(f"Every candidate failed. {failures[0]}")
    if len(failures) > 2:
        failures = [f"{failures[0]} {len(failures) - 1} more candidates failed."]
    evaluation = evaluate(best, test, costs)
    leaderboard = pl.DataFrame([{key: line.get(key) for key in _COLUMNS} for line, _ in entries], _COLUMNS)
    notices = [*training.notices, *failures, *evaluation.notices, OPTIMISM]
    return Comparison(leaderboard, best, evaluation, [settings for _, settings in entries], notices)
