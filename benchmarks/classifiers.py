"""Unknown classes: MNIST with some digits known, and two tables with classes held out."""

import time
from pathlib import Path

import numpy as np
import polars as pl
from common import parser, show
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

import offbeat
from offbeat.context import silent
from offbeat.evaluation.datasets import load

SPLITS = {"0-5": range(6), "4-9": range(4, 10), "013578": (0, 1, 3, 5, 7, 8)}
METHODS = {
    "synthetic": ("confidence", {"outliers": "synthetic"}),
    "none": ("confidence", {"outliers": "none"}),
    "gan": ("confidence", {"outliers": "gan"}),
    "capsule": ("capsule", {}),
    "auto": ("auto", {}),  # on pictures, the same as synthetic
}
KNOWN_TRAFFIC = ["normal", "neptune", "guess_passwd", "mscan", "warezmaster", "smurf"]


def auroc(known, unknown):
    return roc_auc_score(np.arange(len(known) + len(unknown)) >= len(known), np.concatenate([known, unknown]))


def measure(method, train, classes, known, truth, unknown, foreign=None):
    detector, settings = METHODS[method]
    start = time.perf_counter()
    model = offbeat.fit(train, detector, classes=classes, settings=settings)
    seconds, own, other = time.perf_counter() - start, model.detect(known), model.detect(unknown)
    return {
        "auroc": auroc(own["anomaly_score"], other["anomaly_score"]),
        "by confidence": auroc(-own["confidence"], -other["confidence"]),
        "accuracy": (own["predicted_class"].to_numpy() == truth).mean(),
        "known > 0.9": (own["confidence"] > 0.9).mean(),
        "unknown > 0.9": (other["confidence"] > 0.9).mean(),
        "false alarms": own["is_anomaly"].mean(),
        "fashion auroc": np.nan if foreign is None else auroc(own["anomaly_score"], model.score(foreign)),
        "seconds": seconds,
    }


def digits(data, fashion, methods, splits):
    mnist, clothes = load("mnist", data / "mnist", None, silent), load("fashion-mnist", fashion, None, silent).test
    for split in splits:
        seen, known = (np.isin(y, SPLITS[split]) for y in (mnist.train_classes, mnist.test_classes))
        parts = mnist.train[seen], mnist.train_classes[seen], mnist.test[known], mnist.test_classes[known]
        for method in [m for m in methods if m != "auto"][: None if split == "0-5" else 1]:
            show(f"MNIST, {split} known", {method: measure(method, *parts, mnist.test[~known], clothes)})


def tables(data, methods):
    traffic = pl.read_csv(data / "tables/nsl_kdd/test.csv", infer_schema_length=None)
    x, y = load_digits(return_X_y=True)
    for name, rows, labels, classes in (
        ("nsl_kdd", traffic.drop("attack"), traffic["attack"].to_numpy(), KNOWN_TRAFFIC),
        ("UCI digits", pl.DataFrame(x), y, range(6)),
    ):
        known, half = np.isin(labels, classes), np.random.default_rng(0).random(len(labels)) < 0.5
        train, own, other = rows.filter(known & half), rows.filter(known & ~half), rows.filter(~known)
        results = {m: measure(m, train, labels[known & half], own, labels[known & ~half], other) for m in methods}
        plain = offbeat.fit(train)
        show(name, results | {"auto, no classes": {"auroc": auroc(plain.score(own), plain.score(other))}})


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--fashion", type=Path, help="a folder of Fashion-MNIST's IDX files")
    options.add_argument("--methods", nargs="*", default=list(METHODS), choices=METHODS)
    options.add_argument("--splits", nargs="*", default=list(SPLITS), choices=SPLITS)
    arguments = options.parse_args()
    tables(arguments.data, arguments.methods)
    digits(arguments.data, arguments.fashion, arguments.methods, arguments.splits)
