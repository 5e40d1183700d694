"""What the benchmarks share: the data folder, the protocols and the peers' preprocessing."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

RAW_TABLES = {  # label column, its normal value, id columns
    "nsl_kdd": ("attack", "normal", []),
    "thyroid": ("Class", "negative", []),
    "machines": ("Machine failure", "0", ["UDI", "Product ID"]),
}


def parser(description):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the folder with adbench/ and tables/; see docs/benchmarks.md")
    return result


def adbench(data):
    """Each set's name, rows and labels, and whether it is one of every third, which tuning must not use."""
    for i, path in enumerate(sorted((data / "adbench").glob("*.npz"))):
        with np.load(path) as file:
            yield path.stem, file["X"].astype(float), file["y"].astype(int), i % 3 == 2


def split(x, y, seed):
    """Train on half of the normal rows (at most 5,000); test on the rest (6,000) and the anomalies (2,000)."""
    random = np.random.default_rng(seed)
    normal, odd = random.permutation(np.flatnonzero(y == 0)), random.permutation(np.flatnonzero(y == 1))
    half = len(normal) // 2
    test = random.permutation(np.concatenate([normal[half:][:6000], odd[:2000]]))
    return x[normal[:half][:5000]], x[test], y[test]


def quality(labels, scores):
    return {"auroc": roc_auc_score(labels, scores), "ap": average_precision_score(labels, scores)}


def show(title, frame):
    print(f"\n{title}\n{pd.DataFrame(frame).round(4).to_string()}", flush=True)
