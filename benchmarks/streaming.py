"""Large CSV files: time and peak memory, beside a pandas script with scikit-learn's Isolation Forest."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OFFBEAT = Path(sys.executable).with_name("offbeat")
MAKE = """
import sys
import numpy as np
import polars as pl

random = np.random.default_rng(0)
mixing = random.normal(size=(8, 20))
with open(sys.argv[1], "wb") as file:
    random = np.random.default_rng(int(sys.argv[2]))
    for start in range(0, int(sys.argv[2]), 50_000):
        x = random.normal(size=(50_000, 8)) @ mixing + random.normal(size=(50_000, 20))
        pl.DataFrame(x.round(3)).write_csv(file, include_header=not start)
"""
PEER = """
import sys
import pandas as pd
from sklearn.ensemble import IsolationForest

model, new = IsolationForest(contamination=0.01, n_jobs=-1).fit(pd.read_csv(sys.argv[1])), pd.read_csv(sys.argv[2])
new["anomaly_score"] = -model.score_samples(new)
new["is_anomaly"] = new["anomaly_score"] > -model.offset_
new.to_csv(sys.argv[3], index=False)
"""


def measure(title, *command):
    """This process imports little, as a child's peak memory starts from its parent's."""
    start = time.perf_counter()
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{title} failed")
    print(f"{title:50} {time.perf_counter() - start:7.1f} s {usage.ru_maxrss / 1024:7.0f} MB", flush=True)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rows", nargs="*", type=int, default=[2_000_000, 20_000_000])
    sizes = options.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        train, new, model, out = (Path(name) / file for file in ("normal.csv", "new.csv", "m.offbeat", "out.csv"))
        subprocess.run([sys.executable, "-c", MAKE, train, "50000"], check=True)
        measure("first run, which may compile", OFFBEAT, "scan", train, "--detector", "isolation-forest", "-o", out)
        measure("fit, 50,000 rows", OFFBEAT, "fit", train, "--detector", "isolation-forest", "-o", model)
        for rows in sizes:
            subprocess.run([sys.executable, "-c", MAKE, new, str(rows)], check=True)
            measure(f"detect, {rows:,} rows", OFFBEAT, "detect", model, new, "-o", out)
            if rows == sizes[0]:
                measure("the same to Parquet", OFFBEAT, "detect", model, new, "-o", out.with_suffix(".parquet"))
                measure("pandas and scikit-learn, fit included", sys.executable, "-c", PEER, train, new, out)
        measure(f"fit, {rows:,} rows", OFFBEAT, "fit", new, "--detector", "isolation-forest", "-o", model)
