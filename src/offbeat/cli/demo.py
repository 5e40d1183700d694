"""The main job, on data that ships with scikit-learn."""

import numpy as np
import polars as pl
from sklearn.datasets import load_breast_cancer, load_digits

from offbeat.arrays import Bools
from offbeat.calibration import percent
from offbeat.cli.show import alarm_lines
from offbeat.context import Progress
from offbeat.detection import Detection
from offbeat.fitting import fit

RATE = 0.05


def _share(found: Detection, among: Bools) -> str:
    flagged = found.flagged[among]
    return f"{flagged.sum()} of {len(flagged)} ({percent(flagged.mean())})"


def tables(progress: Progress) -> tuple[Detection, list[str]]:
    """Fit on benign cases, detect among the other benign ones and the malignant ones, and report."""
    bundle = load_breast_cancer()
    shuffled = np.random.default_rng(0).permutation(len(bundle.target))
    cases = pl.DataFrame(bundle.data[shuffled], schema=bundle.feature_names.tolist())
    benign = bundle.target[shuffled] == 1
    training = benign & (benign.cumsum() <= 220)

    found = fit(cases.filter(training), false_alarm_rate=RATE, progress=progress).examine(cases.filter(~training))
    return found, [
        f"Wisconsin breast cancer data: {cases.width} measurements of cell nuclei for each case.",
        f"Fitted on {training.sum()} benign cases, asking for a false-alarm rate of {percent(RATE)}.",
        "",
        f"Top alarms among {len(found.flagged)} new cases:",
        *alarm_lines(found, 5),
        "",
        f"Malignant cases caught:  {_share(found, ~benign[~training])}",
        f"False-alarm rate:        {_share(found, benign[~training])} of the held-out benign cases",
        "",
        "On your own data:",
        "  offbeat fit normal.csv -o model.offbeat",
        "  offbeat detect model.offbeat new.csv -o alarms.csv",
    ]


def images(progress: Progress) -> tuple[Detection, list[str]]:
    """Fit on the digits 0 to 4, detect among more of those and the digits 5 to 9, and report."""
    bundle = load_digits()
    shuffled = np.random.default_rng(0).permutation(len(bundle.target))
    pictures, known = bundle.images[shuffled] / 16, bundle.target[shuffled] < 5
    training = known & (known.cumsum() <= 600)
    new = ~training & (known | ((~known).cumsum() <= 30))

    found = fit(pictures[training], false_alarm_rate=RATE, progress=progress).examine(pictures[new])
    shades = np.array(["  ", "..", "++", "##"])[(pictures[new][found.top(4)["row"]] * 3).round().astype(int)]
    return found, [
        "Handwritten digits of 8 x 8 pixels, from the UCI repository.",
        f"Fitted on {training.sum()} pictures of 0 to 4, asking for a false-alarm rate of {percent(RATE)}.",
        "",
        f"Top alarms among {new.sum()} new pictures:",
        *alarm_lines(found, 4),
        "",
        *("  " + "  ".join(map("".join, line)).rstrip() for line in shades.swapaxes(0, 1)),
        "",
        f"Digits 5 to 9 caught:  {_share(found, ~known[new])}",
        f"False-alarm rate:      {_share(found, known[new])} of the held-out digits 0 to 4",
        "",
        "On your own pictures:",
        "  offbeat fit good/ -o model.offbeat",
        "  offbeat detect model.offbeat new/ -o alarms.csv --report page.html",
    ]
