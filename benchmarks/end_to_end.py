"""From CSV to results on disk, and start-up times, beside a pandas + PyOD kNN script."""

import gzip
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from common import parser, quality, show

OFFBEAT = Path(sys.executable).with_name("offbeat")
PEER = """
import sys
import pandas as pd
from pyod.models.knn import KNN
from sklearn.preprocessing import StandardScaler

train, new = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2])
scaler = StandardScaler().fit(train)
model = KNN(method="mean", contamination=0.01, n_jobs=-1).fit(scaler.transform(train))
new["anomaly_score"] = model.decision_function(scaler.transform(new))
new["is_anomaly"] = new["anomaly_score"] > model.threshold_
new.to_csv(sys.argv[3], index=False)
"""


def inputs(data):
    """Real rows and labels: forest plots, bank customers, and 60 central pixels of digits with 5 as the anomaly."""
    for name, width in (("cover", 10), ("campaign", 60)):
        with np.load(data / "adbench" / f"{name}.npz") as file:
            yield name, file["X"][:, :width], file["y"]

    def idx(kind, offset):
        files = (data / "mnist" / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
        return np.concatenate([np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=offset) for f in files])

    pixels = idx("images-idx3", 16).reshape(-1, 28, 28)[:, 5:25:2, 6:22:3]
    yield "mnist", pixels.reshape(-1, 60), idx("labels-idx1", 8) == 5


def seconds(*command):
    start = time.perf_counter()
    subprocess.run([str(part) for part in command], check=True, capture_output=True)
    return time.perf_counter() - start


def compare(x, y, folder, rows):
    """Training and scored rows never overlap; where a set is too small, each side repeats its own rows."""
    random = np.random.default_rng(0)
    normal = random.permutation(np.flatnonzero(y == 0))
    cut = min(50_000, len(normal) * 4 // 5)
    odd = random.permutation(np.flatnonzero(y == 1))[: (len(normal) - cut) // 20]
    new = random.permutation(np.resize(np.concatenate([normal[cut:], odd]), rows))
    train, test, small, model, out = (folder / name for name in ("a.csv", "b.csv", "c.csv", "m.offbeat", "out.csv"))
    for path, picked in ((train, np.resize(normal[:cut], 50_000)), (test, new), (small, new[:100])):
        pl.DataFrame(x[picked], orient="row").write_csv(path)

    def auroc():
        return quality(y[new], pl.read_csv(out, columns=["anomaly_score"]).to_series())["auroc"]

    result = {"columns": x.shape[1], "fit s": seconds(OFFBEAT, "fit", train, "-o", model)}
    result |= {"detect s": seconds(OFFBEAT, "detect", model, test, "-o", out), "AUROC": auroc()}
    result |= {"peer s": seconds(sys.executable, "-c", PEER, train, test, out), "peer AUROC": auroc()}
    result["times as fast"] = result["peer s"] / (result["fit s"] + result["detect s"])
    starts = {
        "import PyOD s": (sys.executable, "-c", "import pyod.models.knn"),
        "help s": (OFFBEAT, "--help"),
        "100 rows s": (OFFBEAT, "detect", model, small, "-o", out),
    }
    return result | {name: statistics.median(seconds(*command) for _ in range(7)) for name, command in starts.items()}


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=1_000_000, help="to score")
    arguments = options.parse_args()
    seconds(OFFBEAT, "demo")  # compiles the kernels
    for name, x, y in inputs(arguments.data):
        with tempfile.TemporaryDirectory() as folder:
            show(name, [compare(x, y, Path(folder), arguments.rows)])
