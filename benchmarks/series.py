"""Series: accuracy and false alarms on SKAB and NAB, and speed beside PyOD's kNN on windows."""

import time

import numpy as np
import pandas as pd
import polars as pl
from common import parser, show
from numpy.lib.stride_tricks import sliding_window_view

import offbeat

HEADS = {"skab": lambda rows: 400, "nab": lambda rows: int(0.15 * rows)}


def accuracy(data, name, detector, every):
    lines = []
    for i, path in list(enumerate(sorted((data / "series" / name).glob("*.csv"))))[::every]:
        rows = pl.read_csv(path, separator=";" if name == "skab" else ",", infer_schema_length=None)
        rows, head = rows.drop("changepoint", strict=False), HEADS[name](len(rows))
        model = offbeat.fit(rows[:head].drop("anomaly"), detector, time=rows.columns[0])
        judged = model.evaluate(rows[head:], "anomaly")
        onset = int(judged.labels.anomalous.argmax())
        line = {"untouched": i % 2 == 1, "auroc": judged.auroc, "caught": judged.incidents_caught / judged.incidents}
        line |= {"false incidents": judged.false_incidents, "delay": judged.delay_rows}
        if path.name != "other_2.csv":  # its head is full of anomalies
            before = judged.detection.flagged[:onset]
            line |= {"false alarms": judged.false_alarm_rate, "before onset": before.mean() if onset else np.nan}
        lines.append(line)
    frame = pd.DataFrame(lines).astype(float)
    untouched = frame.pop("untouched") == 1
    show(
        f"{name}, {detector}",
        {"mean": frame.mean(), "untouched half": frame[untouched].mean(), "median": frame.median()},
    )


def speed(sensors, train=20_000, steps=1_000_000):
    from pyod.models.knn import KNN
    from scipy.signal import lfilter

    random, clock = np.random.default_rng(0), np.arange(train + steps)
    waves = np.sin(clock[:, None] * 2 * np.pi / random.uniform(40, 400, sensors))
    x = waves + lfilter([0.1], [1, -0.9], random.normal(size=waves.shape), axis=0)
    rows = pl.DataFrame(x).with_columns(step=clock)
    offbeat.fit(rows[:500], time="step").detect(rows[:5000] * 2)  # compiles
    start = time.perf_counter()
    alarms = offbeat.fit(rows[:train], time="step").detect(rows[train:])["is_anomaly"].mean()
    own, start = time.perf_counter() - start, time.perf_counter()
    windows = sliding_window_view((x - x[:train].mean(0)) / x[:train].std(0), 32, axis=0)
    peer = KNN(method="mean", n_jobs=-1).fit(windows[: train - 31].reshape(-1, 32 * sensors))
    for first in range(train - 31, len(windows), 100_000):
        peer.decision_function(windows[first : first + 100_000].reshape(-1, 32 * sensors))
    other = time.perf_counter() - start
    return {"offbeat, s": own, "pyod, s": other, "times as fast": other / own, "false alarms": alarms}


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--detectors", nargs="*", default=["auto"])
    options.add_argument("--sensors", nargs="*", type=int, default=[1, 8], help="for the speed test")
    options.add_argument("--tuning-half", action="store_true")
    arguments = options.parse_args()
    for detector in arguments.detectors:
        for name in HEADS:
            accuracy(arguments.data, name, detector, 1 + arguments.tuning_half)
    for sensors in arguments.sensors:
        show(f"A million steps of {sensors} sensor(s)", {"": speed(sensors)})
