"""The main job, on data that ships with scikit-learn."""

import numpy as np
import polars as pl
from sklearn.datasets import load_breast_cancer

from offbeat.arrays import Bools
from offbeat.calibration import percent
from offbeat.cli.show import alarm_lines
from offbeat.context import Progress
from offbeat.fitting import fit

RATE = 0.05


def run(progress: Progress) -> list[str]:
    """Fit on benign cases, detect among the other benign ones and the malignant ones, and report."""
    bundle = load_breast_cancer()
    shuffled = np.random.default_rng(0).permutation(len(bundle.target))
    cases = pl.DataFrame(bundle.data[shuffled], schema=bundle.feature_names.tolist())
    benign = bundle.target[shuffled] == 1
    training = benign & (benign.cumsum() <= 220)

    model = fit(cases.filter(training), false_alarm_rate=RATE, progress=progress)
    found = model.examine(cases.filter(~training))
    flagged, malignant = found.results["is_anomaly"].to_numpy(), ~benign[~training]

    def share(among: Bools) -> str:
        return f"{flagged[among].sum()} of {among.sum()} ({percent(flagged[among].mean())})"

    return [
        f"Wisconsin breast cancer data: {cases.width} measurements of cell nuclei for each case.",
        f"Fitted on {training.sum()} benign cases, asking for a false-alarm rate of {percent(RATE)}.",
        "",
        f"Top alarms among {len(flagged)} new cases:",
        *alarm_lines(found, 5),
        "",
        f"Malignant cases caught:  {share(malignant)}",
        f"False-alarm rate:        {share(~malignant)} of the held-out benign cases",
        "",
        "On your own data:",
        "  offbeat fit normal.csv -o model.offbeat",
        "  offbeat detect model.offbeat new.csv -o alarms.csv",
    ]
