"""False alarms on rows that depend on those before them, fitted as plain tables: in their order, and shuffled."""

import numpy as np
import pandas as pd
from common import parser, show
from scipy.signal import lfilter

import offbeat


def simulated():
    """Twelve independent AR(1) sensors, with no fault."""
    for seed in range(20):
        x = lfilter([1], [1, -0.97], np.random.default_rng(seed).normal(size=(9000, 12)), axis=0)[1000:]
        yield x[:3000], x[3000:], None


def tennessee_eastman(data):
    with np.load(data / "series" / "tep.npz") as runs:
        yield runs["d00"], runs["d00_te"], np.vstack([runs[f"d{fault:02}_te"][160:] for fault in range(1, 22)])


def skab(data):
    """The normal rows are those between the head and the first anomaly."""
    for path in sorted((data / "series" / "skab").rglob("*.csv")):
        rows = pd.read_csv(path, sep=None, engine="python")
        faulty = rows.pop("anomaly").to_numpy()[400:] > 0
        x = rows.drop(columns=["datetime", "changepoint"]).to_numpy()
        if faulty.argmax() > 20:
            yield x[:400], x[400:][: faulty.argmax()], x[400:][faulty]


def flagged(splits):
    results = []
    for train, normal, faulty in splits:
        shares = {}
        for order, rows in (("in order", train), ("shuffled", np.random.default_rng(0).permutation(train))):
            model = offbeat.fit(rows)
            for kind, test in (("normal", normal), ("faulty", faulty)):
                shares[kind, order] = np.nan if test is None else (model.score(test) > model.threshold).mean()
        results.append(shares)
    return pd.DataFrame(results).mean()


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    sets = {"simulated": simulated(), "Tennessee Eastman": tennessee_eastman(data), "SKAB": skab(data)}
    show("Share flagged, for 1% asked", {name: flagged(splits) for name, splits in sets.items()})
